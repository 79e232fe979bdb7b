"""The scaling that a model does itself, learned from the training rows."""

import numpy as np

from zoo.data.disk import READ_BYTES
from zoo.data.examples import Examples
from zoo.data.spec import Factors


def standardizing(examples: Examples) -> tuple[Factors, Factors]:
    """The scale and offset that give each column mean 0 and variance 1. A column of 0 and 1 is only centred."""
    width = examples.source.shape[-1]
    origin = examples.take(slice(1)).x.reshape(-1, width)[0].astype(np.float64)
    count, total, squares, is_flag = 0, np.zeros(width), np.zeros(width), np.ones(width, bool)
    for batch in examples.batches(max(1, READ_BYTES // examples.row_bytes)):
        x = batch.x.reshape(-1, width)
        is_flag &= ((x == 0) | (x == 1)).all(axis=0)
        shifted = x - origin  # Keeps the variance exact for large values with a small spread.
        count, total = count + len(x), total + shifted.sum(axis=0)
        squares += np.einsum("ij,ij->j", shifted, shifted)
    spread = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
    scale = 1 / np.where(is_flag | (spread == 0), 1, spread)
    return tuple(scale.tolist()), tuple((-(origin + total / count) * scale).tolist())


def white_of(peak: float) -> float:
    """The top of the range that pixels with this largest value are in."""
    return 1.0 if peak <= 1 else 255.0 if 32 < peak <= 255 else float(peak)
