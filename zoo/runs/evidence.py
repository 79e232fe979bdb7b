"""What the report shows beside the card and the history. It waits in the run folder for the process that draws."""

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from zoo.runs.history import Row


class _WithArrays(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True, defer_build=True)


def _nothing() -> np.ndarray:
    return np.empty(0)


class Points(_WithArrays):
    """Targets and outputs, thinned out to what a plot needs."""

    y: np.ndarray
    outputs: np.ndarray


class Rows(_WithArrays):
    """Held-out rows of a table, whose columns are shuffled to rank them."""

    x: np.ndarray
    y: np.ndarray


class Mistakes(_WithArrays):
    names: list[str]
    x: np.ndarray
    y: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    explained: np.ndarray = Field(default_factory=_nothing)
    """The column of the outputs that each was given."""


class EmbeddingMap(_WithArrays):
    embeddings: np.ndarray
    labels: list[str]


class RangeTest(_WithArrays):
    rates: list[float]
    losses: list[float]
    chosen: float


class Evidence(_WithArrays):
    samples: np.ndarray
    """A few inputs, on which the exports are checked too."""
    sample_labels: np.ndarray | None = None
    augmented: np.ndarray | None = None
    split: str | None = None
    """The held-out split that the rest is about."""
    y: np.ndarray = Field(default_factory=_nothing)
    predicted: np.ndarray = Field(default_factory=_nothing)
    points: Points | None = None
    rows: Rows | None = None
    mistakes: Mistakes | None = None
    map: EmbeddingMap | None = None
    curve: list[list[float]] = []
    range_tests: dict[str, RangeTest] = {}
    member_histories: dict[str, list[Row]] = {}
