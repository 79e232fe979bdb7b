"""Ridge regression, with its penalty chosen by leaving out one example at a time, which has a closed form."""

from dataclasses import dataclass

import numpy as np

PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0)
"""As shares of the mean squared length of a row of centred features."""
_ROWS_A_BLOCK = 1024


@dataclass(frozen=True)
class Ridge:
    kernel: np.ndarray
    bias: np.ndarray
    penalty: float
    left_out: np.ndarray
    """For each example, what a fit to all the others predicts."""
    error: float
    """The squared error of those predictions, as a share of a constant guess's."""


def _eigen(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In the matrix's own memory, which NumPy cannot do."""
    from scipy.linalg import eigh

    squares, vectors = eigh(gram.T, overwrite_a=True, check_finite=False, driver="evd")
    first = np.count_nonzero(squares <= 1e-9 * squares.max())
    return squares[first:], vectors[:, first:]


def _directions(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The left singular vectors and the squared singular values, from the smaller of the two Gram matrices."""
    if len(x) <= x.shape[1]:
        return _eigen(x.astype(np.float64) @ x.T)[::-1]
    gram = np.zeros((x.shape[1], x.shape[1]))
    for start in range(0, len(x), _ROWS_A_BLOCK):
        block = x[start : start + _ROWS_A_BLOCK].astype(np.float64)
        gram += block.T @ block
    squares, vectors = _eigen(gram)
    vectors /= np.sqrt(squares)
    return x @ vectors.astype(x.dtype), squares


def _families(groups: np.ndarray | None) -> list[np.ndarray]:
    """The places of each group that has several examples."""
    if groups is None:
        return []
    order = np.argsort(groups, kind="stable")
    found = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    return [places for places in found if 1 < len(places) < len(groups)]


def fit_ridge(features: np.ndarray, targets: np.ndarray, groups: np.ndarray | None = None) -> Ridge:
    """The bias is not penalized. Examples with the same number in `groups`, such as copies, are left out together."""
    centre, mean = features.mean(axis=0, dtype=np.float64), targets.mean(axis=0, dtype=np.float64)
    x, y = features - centre.astype(features.dtype), targets - mean
    (vectors, squares), families = _directions(x), _families(groups)
    along, unit = vectors.T @ y.astype(vectors.dtype), max(squares.sum() / len(x), 1e-12)

    def missed_when_left_out(penalty: float) -> np.ndarray:
        kept = (squares / (squares + penalty * unit)).astype(vectors.dtype)
        residuals = y - vectors @ (kept[:, None] * along)
        leverage = 1 / len(x) + np.einsum("nd,nd,d->n", vectors, vectors, kept)
        missed = residuals / np.maximum(1 - leverage, 1e-12)[:, None]
        for places in families:
            influence = 1 / len(x) + (vectors[places] * kept) @ vectors[places].T
            missed[places] = np.linalg.solve(np.eye(len(places)) - influence, residuals[places])
        return missed

    penalty = min(PENALTIES, key=lambda each: float(np.mean(missed_when_left_out(each) ** 2)))
    missed = missed_when_left_out(penalty)
    dual = vectors @ (along / (squares + penalty * unit)[:, None]).astype(vectors.dtype)
    kernel = x.T @ dual.astype(x.dtype)
    error = float(np.mean(missed**2) / max(np.mean(y**2), 1e-12))
    return Ridge(kernel, mean - centre @ kernel, penalty * unit, targets - missed, error)
