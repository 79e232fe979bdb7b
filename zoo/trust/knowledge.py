"""`trust.npz`: what a run keeps of its data for this package. It is bounded in size, and no export holds it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo._utils.bundles import read_bundle, write_bundle
from zoo._utils.names import TRUST
from zoo.errors import ZooError
from zoo.runs.card import Card
from zoo.runs.folder import checked_file, pretrained, pretrained_folder
from zoo.surgery.layer_names import EMBEDDING
from zoo.trust.contributions import Background
from zoo.trust.intervals import Errors
from zoo.trust.pictures import KnownPictures
from zoo.trust.rows import KnownRows

_KINDS = {"pictures": KnownPictures, "rows": KnownRows, "errors": Errors, "background": Background}


@dataclass(frozen=True)
class Knowledge:
    value: str = EMBEDDING
    """The value in the ONNX file that stands for an input."""
    pictures: KnownPictures | None = None
    rows: KnownRows | None = None
    errors: Errors | None = None
    background: Background | None = None

    @property
    def needs(self) -> list[str]:
        return [self.value] * any(bool(each and each.by_embedding) for each in (self.pictures, self.errors))

    def write(self, path: Path) -> None:
        write_bundle(
            path, {"value": self.value} | {name: vars(part) for name in _KINDS if (part := getattr(self, name))}
        )


def shared_file(data_set: str) -> Path:
    """The shipped models of one data set know it by its strokes, so they have one file between them."""
    return pretrained_folder() / f"{data_set}.npz"


def read_knowledge(folder: Path, card: Card) -> Knowledge:
    if (folder / TRUST).is_file():
        path = checked_file(folder, card, TRUST)
    elif folder not in pretrained().values() or not (path := shared_file(card.data.source)).is_file():
        return Knowledge()
    content: dict[str, Any] = read_bundle(path)
    try:
        return Knowledge(content.pop("value"), **{name: _KINDS[name](**part) for name, part in content.items()})
    except (KeyError, TypeError) as error:
        raise ZooError(f"{path} is damaged ({error}).") from None
