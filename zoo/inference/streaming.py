"""Predictions for any number of inputs, a batch at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from zoo.inference.predictor import Predictor
from zoo.inference.preparing import OnError, batches
from zoo.inference.rows import Columns, prediction_columns


def predictions(
    predictor: Predictor,
    inputs: list[Any],
    on_error: OnError,
    top: int,
    probabilities: bool,
    gallery: Path | None,
) -> Iterator[tuple[np.ndarray, Columns]]:
    """Each batch as the model saw it, and its columns of results."""
    card = predictor.card
    for batch in batches(inputs, card.input, on_error):
        yield (
            batch.x,
            {"input": batch.names} | prediction_columns(predictor.network(batch.x), card, top, probabilities),
        )
