"""How a table's categories reach the trees: each as its rank by the target, in place of its one-hot inputs.

One split can then part the low categories from the high ones, and there are fewer columns to search.
"""

import numpy as np

from zoo.data.examples import Examples
from zoo.data.tables import effects
from zoo.data.tables.encoding import Encoding

_MOST_WEIGHTS = 4_000_000


def _ranks(one_hot: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each category and target. A row with none of the categories has the rank 0, which is the mean target's."""
    codes = np.where(one_hot.any(axis=1), one_hot.argmax(axis=1), -1)
    means = effects.effects_of(codes, targets, one_hot.shape[1])[:, :-1]
    ranks = np.vstack([np.zeros(means.shape[1]), means]).argsort(axis=0, kind="stable").argsort(axis=0)
    return ranks[1:] - ranks[0]


def ranking_kernel(train: Examples, encoding: Encoding) -> np.ndarray | None:
    """From the model's inputs to the trees'. None where they are the same."""
    if not encoding.categorical or encoding.width**2 > _MOST_WEIGHTS:
        return None
    x, targets, same = train.x, effects.as_columns(train.y), np.eye(encoding.width, dtype=np.float32)
    parts = []
    for column, own in zip(encoding.columns, encoding.slices, strict=True):
        count = (column.one_hot or len(column.categories)) if column.kind == "category" else 0
        if count > targets.shape[1] + 1:
            one_hot, own = slice(own.start, own.start + count), slice(own.start + count, own.stop)
            parts.append(same[:, one_hot] @ _ranks(x[:, one_hot], targets))
        parts.append(same[:, own])
    kernel = np.hstack(parts, dtype=np.float32)
    return kernel if kernel.shape != same.shape else None
