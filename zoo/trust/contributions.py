"""What each of a table's columns adds to a prediction: Shapley values, from a few orders of the columns.

In each order, the row's cells replace those of one training row, one at a time, and each column gets the change that it
makes. For a linear model that is exactly its weight times the cell's distance from the mean.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

type Model = Callable[[np.ndarray], np.ndarray]
ROWS_KEPT = 32
_CALLS_A_ROW, _VALUES_AT_ONCE = 320, 2**22


def _owners(slices: list[slice]) -> np.ndarray:
    """For each input, the number of the column that it comes from."""
    return np.repeat(np.arange(len(slices)), [each.stop - each.start for each in slices])


@dataclass(frozen=True)
class Background:
    rows: np.ndarray
    """Encoded training rows, from the lowest prediction to the highest."""
    mean: np.ndarray
    average: np.ndarray
    """The mean training row, and the mean prediction."""

    def contributions(
        self, model: Model, x: np.ndarray, outputs: np.ndarray, explained: np.ndarray, slices: list[slice]
    ) -> np.ndarray:
        """`explained` says which of each row's `outputs` to explain. The result adds up to that, less its average."""
        owners, count = _owners(slices), len(slices)
        orders = min(max(_CALLS_A_ROW // count // 2 * 2, 4), len(self.rows))
        starts = self.rows[((np.arange(orders) + 0.5) * len(self.rows) / orders).astype(int)]
        found, rng, turns = np.zeros((len(x), count)), np.random.default_rng(0), np.arange(count)
        size = max(1, _VALUES_AT_ONCE // (x.shape[1] * (count + 1)))
        for number, start in enumerate(starts):
            turns = count - 1 - turns if number % 2 else rng.permutation(count)  # An order, and then its reverse.
            is_replaced = turns[owners] < np.arange(count + 1)[:, None]
            for rows in (slice(first, first + size) for first in range(0, len(x), size)):
                mixed = np.where(is_replaced, x[rows, None], start)
                answers = model(mixed.reshape(-1, x.shape[1])).reshape(len(mixed), count + 1, -1).astype(np.float64)
                found[rows] += np.diff(answers[np.arange(len(mixed)), :, explained[rows]])[:, turns] / orders

        # Those few rows are not quite the average one. The slopes at the mean make up most of that, column by column.
        nudged = model(np.where(owners == np.arange(-1, count)[:, None], starts.mean(axis=0), self.mean))
        found += (nudged[1:] - nudged[0]).T[explained]
        rest = outputs[np.arange(len(x)), explained] - self.average[explained] - found.sum(axis=1)
        sizes = np.abs(found) + 1e-30
        return found + rest[:, None] * sizes / sizes.sum(axis=1, keepdims=True)


def background(x: np.ndarray, outputs: np.ndarray) -> Background:
    order = np.argsort(outputs[:, -1], kind="stable")
    places = ((np.arange(count := min(ROWS_KEPT, len(x))) + 0.5) * len(x) / count).astype(int)
    return Background(
        x[order[places]], x.mean(axis=0, dtype=float).astype(np.float32), outputs.mean(axis=0, dtype=float)
    )


def importances(model: Model, x: np.ndarray, slices: list[slice], loss: Callable[[np.ndarray], float]) -> np.ndarray:
    """How much the loss grows when each column is shuffled."""
    owners, shuffled, usual = _owners(slices), np.random.default_rng(0).permutation(x), loss(model(x))
    return np.array([loss(model(np.where(owners == place, shuffled, x))) - usual for place in range(len(slices))])
