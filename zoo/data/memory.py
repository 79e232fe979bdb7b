"""What a run remembers of its data. It stays in the run's folder, and no exported file holds it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo._utils.bundles import read_bundle, write_bundle
from zoo._utils.names import TRAINED_ON
from zoo.data.examples import Dataset
from zoo.data.identities import Identities
from zoo.errors import ZooError


@dataclass(frozen=True)
class Memory:
    trained_on: Identities
    split: str
    """The held-out split that the run's result is from, if it has one."""
    rows: np.ndarray
    y: np.ndarray


def remember(folder: Path, dataset: Dataset, scored: list[str]) -> None:
    if dataset.trained_on:
        examples = dataset.held_out[scored[-1]] if scored else dataset.test.take(slice(0))
        held_out = {"split": scored[-1] if scored else "", "rows": examples.rows, "y": examples.y}
        write_bundle(folder / TRAINED_ON, {"trained_on": vars(dataset.trained_on)} | held_out)


def recall(folder: Path) -> Memory | None:
    """None for a pretrained model, one from `zoo.save`, and a run of format 1."""
    if not (folder / TRAINED_ON).is_file():
        return None
    content = read_bundle(folder / TRAINED_ON)
    try:
        return Memory(Identities(**content["trained_on"]), content["split"], content["rows"], content["y"])
    except (KeyError, TypeError) as error:
        raise ZooError(f"{folder / TRAINED_ON} is damaged ({error}).") from None
