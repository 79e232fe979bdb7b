"""The checkpoints that load by name. `scripts/write_catalogue.py` writes the tables here, from timm's registry."""

import csv
import functools
import json
import lzma
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from zoo.errors import ZooError, unknown

HERE = Path(__file__).parent
HUB_PREFIX = re.compile(r"hf[-_]hub:")
SHORT_NAMES = {
    "dinov2_small": "facebook/dinov2-small",
    "mobilenetv2": "mobilenetv2_100",
    "mobilenetv3_large": "mobilenetv3_large_100",
    "mobilenetv3_small": "mobilenetv3_small_100",
    "vit_base": "vit_base_patch16_224",
    "vit_small": "vit_small_patch16_224",
    "vit_tiny": "vit_tiny_patch16_224",
}


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    name: str
    """Its repository on the hub, or its folder."""
    architecture: str
    shape: tuple[int, ...]
    crop: float
    squash: bool
    interpolation: str
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    outputs: int
    licence: str
    parameters: int = 0
    revision: str = ""
    classes: tuple[str, ...] = field(default=(), repr=False)
    """Empty where they are ImageNet's, or have no names."""
    task: str = "multiclass"
    file: Path | None = None
    """Its model.safetensors, if that is not to be fetched."""

    @property
    def terms(self) -> str:
        """The licence, in words."""
        forbids = re.search(r"-nc\b|non-?commercial", self.licence)
        return (self.licence or "not stated") + (", which forbids commercial use" if forbids else "")


@functools.cache
def checkpoints() -> dict[str, Checkpoint]:
    """The first of each architecture is its default."""
    with (HERE / "checkpoints.csv").open(newline="") as file:
        return {row["name"]: _from_row(row) for row in csv.DictReader(file)}


def _from_row(row: dict[str, Any]) -> Checkpoint:
    numbers = {key: json.loads(row[key]) for key in ("crop", "squash", "outputs", "parameters")}
    lists = {
        key: tuple(map(kind, row[key].split())) for key, kind in (("shape", int), ("mean", float), ("deviation", float))
    }
    fields: dict[str, Any] = row | numbers | lists
    return Checkpoint(**fields)


@functools.cache
def defaults() -> dict[str, Checkpoint]:
    """By architecture."""
    return dict(sorted({each.architecture: each for each in reversed(checkpoints().values())}.items()))


def listed(name: str) -> Checkpoint | None:
    """By a short name, an architecture, or a repository with or without its "timm/"."""
    name = HUB_PREFIX.sub("", name)
    name = SHORT_NAMES.get(name, name)
    found = checkpoints().get(name) or checkpoints().get(f"timm/{name}")
    return found or defaults().get(name.removeprefix("timm/"))


def not_listed(name: str) -> ZooError:
    architecture = name.removeprefix("timm/").partition(".")[0]
    alike = [each.name for each in checkpoints().values() if each.architecture == architecture]
    error = unknown("checkpoint", name, alike) if alike else unknown("architecture", architecture, defaults(), cutoff=0)
    return ZooError(f"{error} `zoo list --hub` shows all that load.")


@functools.cache
def packed(name: str) -> Any:
    return json.loads(lzma.decompress((HERE / f"{name}.json.xz").read_bytes()))


def class_names(checkpoint: Checkpoint) -> list[str]:
    """The number of ImageNet's classes tells which of its editions a model was trained on."""
    count = checkpoint.outputs
    return list(checkpoint.classes or packed("imagenet").get(str(count)) or map(str, range(count + (count == 1))))
