"""Data before and after it is split."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from zoo.data.disk import Rows
from zoo.runs.card import Input, Outcome
from zoo.spec import DataSpec, Factors

TRAIN, VALIDATION, TEST, UNUSED = 0, 1, 2, 3


@dataclass(frozen=True)
class Examples:
    """Some rows of a shared array, with their labels. For pairs, `rows` has two columns."""

    source: Rows
    rows: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def row_bytes(self) -> int:
        return math.prod((*self.rows.shape[1:], *self.source.shape[1:])) * self.source.dtype.itemsize

    @property
    def x(self) -> np.ndarray:
        return self.source[self.rows]

    def take(self, which: Any) -> "Examples":
        weights = None if self.weights is None else self.weights[which]
        return Examples(self.source, self.rows[which], self.y[which], weights)

    def batches(self, size: int) -> Iterator["Examples"]:
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))

    def for_epoch(self, rng: np.random.Generator) -> tuple["Examples", bool]:
        """What one epoch passes over, and whether that is shuffled already."""
        return self, False


@dataclass(frozen=True)
class Encoded:
    """All rows as numbers, with what was learned about them from the training rows."""

    x: Rows
    input: Input
    scale: Factors = 1.0
    offset: Factors = 0.0
    notes: tuple[str, ...] = ()


@dataclass
class Source:
    """Data as a reader found it. `encode` gets the training rows, so that it learns from no others."""

    name: str
    y: np.ndarray
    classes: list[str]
    encode: Callable[[np.ndarray], Encoded]
    fingerprint: str
    targets: list[str] = field(default_factory=list)
    parts: np.ndarray | None = None
    """For data that comes split: TRAIN, VALIDATION or TEST for each row."""
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    pairs: np.ndarray | None = None
    """For given pairs: the two rows of each. Then `y` and `parts` have one entry a pair."""
    names: Sequence[str] = ()
    credit: str = ""
    notes: list[str] = field(default_factory=list)
    """What the user must know to trust the result."""
    left_out: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Dataset:
    train: Examples
    validation: Examples
    test: Examples
    spec: DataSpec
    input: Input
    outcome: Outcome
    facts: dict[str, Any]
    """For the card: the source, its fingerprint and credit, and the sizes of the splits."""
    notes: list[str]
    left_out: list[tuple[str, str]]
    names: Sequence[str] = ()
    singles: "Dataset | None" = None
    """For drawn pairs, the labelled examples that they are drawn from."""
