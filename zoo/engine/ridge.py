"""Ridge regression, with its penalty chosen by leaving out one example at a time, which has a closed form."""

from dataclasses import dataclass

import numpy as np

PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0)
"""As shares of the mean squared length of a row of centred features."""


@dataclass(frozen=True)
class Ridge:
    kernel: np.ndarray
    bias: np.ndarray
    penalty: float
    left_out: np.ndarray
    """For each example, what a fit to all the others predicts."""
    error: float
    """The squared error of those predictions, as a share of a constant guess's."""


def _directions(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The left singular vectors and the squared singular values, from the smaller of the two Gram matrices."""
    is_wide = len(x) <= x.shape[1]
    squares, vectors = np.linalg.eigh(x @ x.T if is_wide else x.T @ x)
    real = squares > 1e-9 * squares.max()
    squares, vectors = squares[real], vectors[:, real]
    return vectors if is_wide else x @ (vectors / np.sqrt(squares)), squares


def fit_ridge(features: np.ndarray, targets: np.ndarray) -> Ridge:
    """The bias is not penalized."""
    centre, mean = features.mean(axis=0, dtype=np.float64), targets.mean(axis=0, dtype=np.float64)
    x, y = features - centre, targets - mean
    vectors, squares = _directions(x)
    along, unit = vectors.T @ y, max(squares.sum() / len(x), 1e-12)

    def missed_when_left_out(penalty: float) -> np.ndarray:
        kept = squares / (squares + penalty * unit)
        leverage = 1 / len(x) + np.einsum("nd,nd,d->n", vectors, vectors, kept)
        return (y - vectors @ (kept[:, None] * along)) / np.maximum(1 - leverage, 1e-12)[:, None]

    penalty = min(PENALTIES, key=lambda each: float(np.mean(missed_when_left_out(each) ** 2)))
    missed = missed_when_left_out(penalty)
    kernel = x.T @ (vectors @ (along / (squares + penalty * unit)[:, None]))
    error = float(np.mean(missed**2) / max(np.mean(y**2), 1e-12))
    return Ridge(kernel, mean - centre @ kernel, penalty * unit, targets - missed, error)
