"""The embeddings of a folder's pictures. Each is kept in the cache for as long as neither it nor the model changes."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np

from zoo._utils.cache import cache_folder
from zoo._utils.files import write_text
from zoo.data.disk import cached, is_whole
from zoo.data.images.cache import READER_VERSION, stamp_of
from zoo.data.images.finding import image_files
from zoo.errors import ZooError
from zoo.inference.predictor import Predictor
from zoo.inference.preparing import OnError, batches

_KIND = "galleries"


def _key(predictor: Predictor, content: bytes) -> str:
    model = f"by stamps {READER_VERSION} {predictor.identity} {predictor.card.input.model_dump_json()}"
    return hashlib.sha256(os.fsencode(model) + content).hexdigest()


def _read(entry: Path) -> tuple[list[int], np.ndarray]:
    """The stamps of the files that could be read, and a row for each."""
    return np.load(entry / "stamps.npy").tolist(), np.asarray(np.load(entry / "embeddings.npy", mmap_mode="r"))


def _fill(entry: Path, predictor: Predictor, stamps: dict[str, int], earlier: Path | None) -> None:
    known = dict(zip(*_read(earlier), strict=True)) if earlier and is_whole(earlier) else {}
    new, errors = [file for file, stamp in stamps.items() if stamp not in known], list[ZooError]()
    for batch in batches(new, predictor.card.input, errors.append):
        known.update(zip(map(stamps.__getitem__, batch.names), predictor.embedder(batch.x), strict=True))
    readable = [stamp for stamp in stamps.values() if stamp in known]
    np.save(entry / "stamps.npy", np.array(readable, np.uint64))
    np.save(entry / "embeddings.npy", np.array([known[stamp] for stamp in readable], np.float32))
    (entry / "errors.json").write_text(json.dumps(list(map(str, errors))))


def stored_embeddings(predictor: Predictor, folder: Path, on_error: OnError) -> tuple[list[str], np.ndarray]:
    """The files that can be read, by their paths inside the folder, and a row for each."""
    root = folder.resolve()
    stamps = {file: stamp_of(file) for file in image_files(root)}
    latest = cache_folder(_KIND) / f"{_key(predictor, os.fsencode(root))}.latest"
    earlier = latest.parent / latest.read_text() if latest.is_file() else None
    key = _key(predictor, np.array(list(stamps.values()), np.uint64).tobytes())
    entry = cached(_KIND, key, lambda entry: _fill(entry, predictor, stamps, earlier))
    if entry != earlier:
        write_text(latest, entry.relative_to(latest.parent).as_posix())
    for error in json.loads((entry / "errors.json").read_bytes()):
        on_error(ZooError(error))
    readable, embeddings = _read(entry)
    start = len(os.path.join(root, ""))  # noqa: PTH118
    files = {stamp: file[start:] for file, stamp in stamps.items()}
    return [files[stamp] for stamp in readable], embeddings
