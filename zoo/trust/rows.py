"""Whether a table's row is like those that a model was trained on and, if not, in which column and why."""

from dataclasses import dataclass

import numpy as np

from zoo.data.examples import Examples
from zoo.data.tables.cells import UNSEEN, UNSEEN_EMPTY
from zoo.data.tables.encoding import Encoding, Values

_REACH = 1.0
"""A number is far outside if it lies beyond the training range by this many times that range."""
_STRAY = 3
_SHARE_OF_NEW_CATEGORIES = 0.003
_ROWS_THAT_SHOW_AN_EMPTY_COLUMN = 20


@dataclass(frozen=True)
class KnownRows:
    bounds: np.ndarray
    """For each column of numbers, below and above which a value is far outside."""
    closed: np.ndarray
    """For each column of categories, whether a new value is a surprise. In the others, training kept meeting them."""
    mostly_filled: np.ndarray
    """For each column of numbers, and then of categories."""

    def causes(self, values: Values, encoding: Encoding) -> list[str]:
        """For each row its first cause, or ""."""
        numeric, categorical = encoding.numeric, encoding.categorical
        gaps = encoding.is_empty(values.numbers) if numeric else np.zeros((len(values.codes), 0), bool)
        is_empty = np.hstack([gaps, values.codes == np.array([known[""] for known in encoding.numbers])])
        is_new_gap = np.hstack([gaps & [not each.flag_empty for each in numeric], values.codes == UNSEEN_EMPTY]) > 0
        if len(is_empty) >= _ROWS_THAT_SHOW_AN_EMPTY_COLUMN:
            is_new_gap |= is_empty.all(axis=0) & self.mostly_filled
        is_far = ~gaps & ((values.numbers < self.bounds[:, 0]) | (values.numbers > self.bounds[:, 1]))
        marks = np.hstack([is_new_gap, is_far, (values.codes == UNSEEN) & self.closed])
        causes = [""] * len(marks)
        if len(marked := np.flatnonzero(marks.any(axis=1))):
            words = [f'"{column.name}" is empty, which it was not in training' for column in (*numeric, *categorical)]
            words += [f'"{column.name}" is far outside its training range' for column in numeric]
            words += [f'"{column.name}" has a category that training did not have' for column in categorical]
            for row, place in zip(marked.tolist(), marks[marked].argmax(axis=1).tolist(), strict=True):
                causes[row] = words[place]
        return causes


def _bounds(values: np.ndarray, span: tuple[float, float] | None) -> tuple[float, float]:
    """A stray cell in training, far from all the others, does not widen them."""
    low, high = np.quantile(values, [share := min(max(0.001, 2 / len(values)), 0.1), 1 - share]).tolist()
    least, largest = span or (low, high)
    if high > low:
        least, largest = max(least, low - _STRAY * (high - low)), min(largest, high + _STRAY * (high - low))
    reach = _REACH * (largest - least) or np.inf
    return least - reach, largest + reach


def known_rows(train: Examples, encoding: Encoding) -> KnownRows:
    """A value that only one training row has is encoded as unseen. Their share is the chance of a new one,
    and a little more where other values are rare.
    """
    x, unseen, filled, bounds = train.x, [], {}, []
    for column, own in zip(encoding.columns, encoding.slices, strict=True):
        if column.kind == "category":
            sizes = x[:, own][:, : column.one_hot].sum(axis=0)
            unseen.append((np.sum(~x[:, own].any(axis=1)) + np.sum(2 / sizes[sizes > 0] ** 2)) / len(x))
            places = [place for place, name in enumerate(column.categories[: column.one_hot]) if not name]
        else:
            places = [-1] * column.flag_empty
            bounds.append(_bounds(x[:, own.start], column.span))
        filled[column.name] = x[:, own][:, places].sum() < 0.7 * len(x)
    closed, order = np.zeros(len(unseen), bool), np.argsort(unseen, kind="stable")
    closed[order] = np.cumsum(np.array(unseen)[order]) <= _SHARE_OF_NEW_CATEGORIES
    return KnownRows(
        np.reshape(bounds, (-1, 2)),
        closed,
        np.array([filled[column.name] for column in (*encoding.numeric, *encoding.categorical)]),
    )
