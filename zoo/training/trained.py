"""What training leaves behind."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from zoo._utils.libraries import keras
from zoo.data.examples import Dataset, Examples
from zoo.runs.evidence import RangeTest
from zoo.runs.history import Row
from zoo.runs.run import Run


class Record(BaseModel):
    """Of the finished stages. A checkpoint holds it beside the weights."""

    stages_done: int = 0
    calibrated: bool = False
    history: list[Row] = []
    curve: list[list[float]] = []
    range_tests: dict[str, RangeTest] = {}
    notes: list[str] = []


@dataclass(frozen=True)
class Trained:
    model: keras.Model
    record: Record
    members: Sequence[Run] = ()
    save: Callable[[], None] = lambda: None
    """Writes a checkpoint, for a run that is stopped before its model is in a file."""
    tuning: Examples | None = None
    """The examples that training validated on, which a builder may have set aside itself."""
    half: bool = False
    """Whether a frozen backbone's features were computed in bfloat16."""
    dataset: Dataset | None = None
    left_out: np.ndarray | None = None
    """If the validation examples were trained on too: the data set as it was used, and held-out outputs for them."""
