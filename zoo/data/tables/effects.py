"""Target encoding: a category with many values as how the target differs among each value's rows.

A training row must not see its own target, so it gets the effects of the folds that it is not in.
"""

import numpy as np

FOLDS = 10
_MOST_EFFECTS = 6
_PRIOR_ROWS = 8


def as_columns(y: np.ndarray) -> np.ndarray:
    """The targets, or flags of the commonest classes, with mean 0 and variance 1."""
    if y.ndim == 1:
        sizes = np.bincount(y)
        y = y[:, None] == np.argsort(-sizes, kind="stable")[: min(max(len(sizes) - 1, 1), _MOST_EFFECTS)]
    y = y[:, :_MOST_EFFECTS].astype(np.float32)
    low, high = np.quantile(y, [0.005, 0.995], axis=0, method="nearest")
    y = np.where(high > low, np.clip(y, low, high), y)
    return (y - y.mean(axis=0)) / np.maximum(y.std(axis=0), 1e-30)


def effects_of(codes: np.ndarray, targets: np.ndarray, count: int) -> np.ndarray:
    """A row for each category: its shrunken mean of each target, and the log of its size. Rows below 0 have none."""
    codes, targets = codes[codes >= 0], targets[codes >= 0]
    sizes = np.bincount(codes, minlength=count)
    means = [np.bincount(codes, column, count) / (sizes + _PRIOR_ROWS) for column in targets.T]
    return np.stack([*means, np.log1p(sizes)], axis=1).round(4)


def out_of_fold(codes: np.ndarray, targets: np.ndarray, count: int, folds: np.ndarray) -> np.ndarray:
    """Each training row's effects."""
    found = np.zeros((len(codes), targets.shape[1] + 1), np.float32)
    for fold in range(FOLDS):
        own = (folds == fold) & (codes >= 0)
        found[own] = effects_of(codes[folds != fold], targets[folds != fold], count)[codes[own]]
    return found
