"""The card and the ONNX graph of a model, by any kind of name."""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from zoo._utils import machine
from zoo._utils.console import say
from zoo._utils.names import CARD, ONNX
from zoo.data.disk import cached
from zoo.errors import ZooError
from zoo.formats.onnx_files.parts import without_preparation
from zoo.formats.sessions import open_session, write_tuned
from zoo.models.published.catalogue import Checkpoint
from zoo.models.published.finding import published
from zoo.runs.card import Card, parse_card, read_card
from zoo.runs.folder import checked_file, open_run

CONVERTER_VERSION = 1


@dataclass(frozen=True)
class Found:
    path: Path
    card: Card
    graph: Callable[[], bytes]
    tuned: Path | None = None

    @property
    def identity(self) -> str:
        """It changes with the model. A published model's folder in the cache is named after all that makes it."""
        if self.tuned:
            return str(self.path)
        return self.card.checksums.get(ONNX) or hashlib.sha256(self.graph()).hexdigest()


def _for_this_machine() -> tuple[str, str]:
    import onnxruntime

    return onnxruntime.__version__, machine.instructions()


def tuned_part(name: str, graph: Callable[[], bytes]) -> Path:
    """A part of a large model, cut out and arranged for this processor once. `name` says all that makes it."""

    def tune(folder: Path) -> None:
        open_session(content := graph(), optimize=False)  # It refuses a graph that names other files.
        (source := folder / "source.onnx").write_bytes(content)
        write_tuned(source, folder / ONNX)
        source.unlink()

    return cached("models", hashlib.sha256(ascii((name, _for_this_machine())).encode()).hexdigest(), tune) / ONNX


def _convert(checkpoint: Checkpoint, folder: Path) -> None:
    from zoo.formats.checking import write_checked
    from zoo.formats.master import Master, random_inputs
    from zoo.formats.writers import RUN_FORMATS
    from zoo.models.published.network import build_network, own_card, own_spec

    say(f"Converting {checkpoint.name}, once.")
    model = build_network(checkpoint, own_spec(checkpoint, checkpoint.shape))
    card, sample = own_card(checkpoint, model), random_inputs(checkpoint.shape, 255)[0][:2]
    write_checked(Master(model, [sample], card.for_exports), RUN_FORMATS["onnx"], folder / ONNX)
    card.write(folder / CARD)


def _from_cache(checkpoint: Checkpoint) -> Found:
    """One entry has its ONNX file, and another that file as it runs here."""

    stat = checkpoint.file.stat() if checkpoint.file else None
    identity = (
        CONVERTER_VERSION,
        checkpoint,
        checkpoint.classes,
        stat and (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns),
    )

    def key(*more: object) -> str:
        return hashlib.sha256(ascii((identity, more)).encode()).hexdigest()

    def converted() -> Path:
        return cached("models", key(), lambda folder: _convert(checkpoint, folder))

    def tune(folder: Path) -> None:
        write_tuned((source := converted()) / ONNX, folder / ONNX)
        shutil.copyfile(source / CARD, folder / CARD)

    folder = cached("models", key(*_for_this_machine()), tune)
    return Found(folder, read_card(folder / CARD), lambda: (converted() / ONNX).read_bytes(), folder / ONNX)


def _exported(path: Path) -> Found:
    try:
        session = open_session(graph := path.read_bytes(), optimize=False)
    except ZooError as error:
        raise ZooError(f"{path}: {error}") from None
    if not (description := session.get_modelmeta().custom_metadata_map.get("zoo")):
        raise ZooError(f"{path} was not exported by the zoo, so it does not say what it takes or what its classes are.")
    return Found(
        path, parse_card(description, path, format_version=1), partial(bytes, without_preparation(graph, session))
    )


def find_model(model: str | Path) -> Found:
    path = Path(model).expanduser()
    if path.suffix.lower() == ".onnx" and not path.is_dir():
        if not path.is_file():
            raise ZooError(f"there is no model file {path}.")
        return _exported(path)
    if checkpoint := published(model):
        return _from_cache(checkpoint)
    folder, card = open_run(model)
    return Found(folder, card, lambda: checked_file(folder, card, ONNX).read_bytes())
