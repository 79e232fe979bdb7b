"""Whether a name is a published model's, and whose."""

import re
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from zoo._utils.names import CARD
from zoo.errors import ZooError
from zoo.models.published.catalogue import HUB_PREFIX, Checkpoint, defaults, listed, not_listed
from zoo.models.published.fetching import CONFIG, WEIGHTS, fetch
from zoo.runs.folder import pretrained


def published(model: str | Path) -> Checkpoint | None:
    """A run or a file of that name comes first. A repository of anyone but timm needs the prefix "hf-hub:", so that
    a mistyped path is never sent to the hub."""
    folder, name = Path(model).expanduser(), str(model)
    if folder.is_file() or (folder / CARD).is_file() or name in pretrained():
        return None
    if found := not (folder / CONFIG).is_file() and listed(name):
        return found

    from zoo.models.published.folders import read_config

    if (folder / CONFIG).is_file():
        if not (folder / WEIGHTS).is_file():
            raise ZooError(f"{folder} has no {WEIGHTS}. Other files of weights can carry code, so they are not read.")
        return replace(read_config(folder / CONFIG, str(folder.absolute())), file=folder.absolute() / WEIGHTS)
    if HUB_PREFIX.match(name):
        repository, _, revision = HUB_PREFIX.sub("", name).partition("@")
        config = fetch(repository, CONFIG, revision)
        return replace(read_config(config, repository), revision=config.parent.name)
    is_hub_name = name.startswith("timm/") or (
        name.partition(".")[0] in defaults() and folder.suffix not in (".keras", ".h5", ".onnx")
    )
    if folder.exists() or not (is_hub_name or _is_nearer_a_published_name(name)):
        return None
    raise not_listed(name)


def _is_nearer_a_published_name(name: str) -> bool:
    is_word = re.fullmatch(r"\w+", name)
    return bool(
        is_word and get_close_matches(name, defaults(), 1, 0.5) and not get_close_matches(name, pretrained(), 1, 0.5)
    )
