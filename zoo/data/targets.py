"""Targets before and after a task has read them."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np


class TargetColumns(ABC):
    """The targets as a reader found them. A task takes them as numbers, as labels or as they are spelled."""

    where: str
    names: list[str]
    """Empty where the data has no names for them."""
    width: int
    inputs = 1
    """How many inputs an example has."""
    are_numbers: bool
    are_classes = False
    """Their form says so: folders, one-hot rows, or whole numbers that go with pictures."""
    non_examples: Collection[int] = ()
    """Rows such as totals, whose cells mean nothing."""

    @cached_property
    @abstractmethod
    def numbers(self) -> np.ndarray:
        """Float32 with a column for each target, and NaN where a cell is empty."""

    @cached_property
    @abstractmethod
    def labels(self) -> tuple[np.ndarray, list[str]]:
        """Each example's label as a number, or -1 where it is empty, and the labels in their natural order."""

    @abstractmethod
    def texts(self, place: int) -> tuple[np.ndarray, list[str]]:
        """One column as it is spelled: each example's place in a list of the different cells, with "" for empty."""

    def sample(self, place: int) -> list[str]:
        """Different cells from all over one column, none of them empty."""
        return [text for text in self.texts(place)[1] if text]

    def refuse_names(self) -> None:
        """Raise if nobody chose this column for its classes, and it looks like names or ids."""
        return


@dataclass(frozen=True, kw_only=True)
class Targets:
    task: str
    y: np.ndarray
    classes: list[str]
    names: list[str]
    present: np.ndarray
    """Which examples have a target."""

    def take(self, which: np.ndarray) -> Targets:
        return replace(self, y=self.y[which], present=self.present[which])
