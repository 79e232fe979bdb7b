"""Data before and after it is split."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zoo.data.disk import Rows
from zoo.data.identities import Identities
from zoo.data.spec import DataSpec, Factors
from zoo.data.targets import Targets
from zoo.runs.card import DataFacts, Input, Outcome

TRAIN, VALIDATION, TEST, UNUSED = 0, 1, 2, 3


@dataclass(frozen=True)
class Examples:
    """Some rows of a shared array, with their labels. With several inputs, `rows` has a column each."""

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

    @property
    def input_rows(self) -> np.ndarray:
        """`rows` with a column for each input, even if there is only one."""
        return self.rows.reshape(len(self), math.prod(self.rows.shape[1:]))

    @property
    def inputs(self) -> list[np.ndarray]:
        return [self.source[rows] for rows in self.input_rows.T]

    def take(self, which: Any) -> Examples:
        weights = None if self.weights is None else self.weights[which]
        return Examples(self.source, self.rows[which], self.y[which], weights)

    def __add__(self, other: Examples) -> Examples:
        """Of one source."""
        weights = None
        if self.weights is not None:
            weights = np.append(
                self.weights, np.ones(len(other), np.float32) if other.weights is None else other.weights
            )
        return Examples(
            self.source, np.concatenate([self.rows, other.rows]), np.concatenate([self.y, other.y]), weights
        )

    def thinned(self, most: int) -> Examples:
        """Evenly spaced ones."""
        return self.take(np.linspace(0, len(self) - 1, min(most, len(self))).astype(int))

    def batches(self, size: int) -> Iterator[Examples]:
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))

    def for_epoch(self, rng: np.random.Generator) -> tuple[Examples, bool]:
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


@dataclass(frozen=True, kw_only=True)
class Source:
    """Data as a reader found it. `encode` gets the training examples, so that it learns from no others."""

    name: str
    targets: Targets
    encode: Callable[[np.ndarray], Encoded]
    fingerprint: str
    rows: np.ndarray | None = None
    """Each example's row of the encoded array, or its rows if it has several inputs. Default: one each, in order."""
    parts: np.ndarray | None = None
    """For data that comes split: TRAIN, VALIDATION or TEST for each example."""
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    dates: tuple[str, np.ndarray] | None = None
    """A column that the examples could be split by, and its days."""
    weights: np.ndarray | None = None
    identities: Identities | None = None
    copies: np.ndarray | None = None
    """For each row of the encoded array, a number that it shares with its copies. None where there are none."""
    names: Sequence[str] = ()
    credit: str = ""
    origin: str = ""
    """What the classes are named after, where that could be several things."""
    notes: Sequence[str] = ()
    """What the user must know to trust the result."""
    left_out: Sequence[tuple[str, str]] = ()

    def __len__(self) -> int:
        return len(self.targets.y)

    def of_inputs(self, values: np.ndarray) -> np.ndarray:
        """From a value for each row of the encoded array to a row for each example, with a column for each input."""
        return (values if self.rows is None else values[self.rows]).reshape(len(self), -1)

    def examples(self, encoded: Encoded, which: np.ndarray, y: np.ndarray) -> Examples:
        weights = None if self.weights is None else self.weights[which]
        return Examples(encoded.x, which if self.rows is None else self.rows[which], y[which], weights)


@dataclass(frozen=True, kw_only=True)
class Dataset:
    train: Examples
    validation: Examples
    test: Examples
    spec: DataSpec
    input: Input
    outcome: Outcome
    facts: DataFacts
    notes: list[str]
    left_out: Sequence[tuple[str, str]]
    names: Sequence[str] = ()
    origin: str = ""
    trained_on: Identities | None = None
    """Of the training examples, and of those of the runs that the model starts from."""
    identities: Identities | None = None
    copies: np.ndarray | None = None
    """These two are the source's, for each row of the array that the splits share."""
    is_split_at_random: bool = False
    """The validation examples are like any others: not the data's own, nor the latest, nor of other groups."""
    unlabelled: Examples | None = None
    unlabelled_fingerprint: str = ""
    singles: Dataset | None = None
    """For drawn pairs, the labelled examples that they are drawn from."""

    def copies_of(self, examples: Examples) -> np.ndarray | None:
        return None if self.copies is None else self.copies[examples.rows]

    def with_validation_seen(self) -> Dataset:
        """For a model that has been trained on those examples after they validated it."""
        known = self.identities and self.identities.take(self.validation.rows)
        return replace(self, trained_on=self.trained_on and known and self.trained_on + known)

    def with_validation_in_training(self) -> Dataset:
        """For a model that is validated by leaving out one example at a time. Then each example is in both splits."""
        both = self.train + self.validation
        facts = self.facts.model_copy(
            update={"examples": self.facts.examples | dict.fromkeys(("train", "validation"), len(both))}
        )
        return replace(self.with_validation_seen(), train=both, validation=both, facts=facts)

    @property
    def held_out(self) -> dict[str, Examples]:
        """Those of the two splits that have examples."""
        return {name: each for name, each in (("validation", self.validation), ("test", self.test)) if len(each)}
