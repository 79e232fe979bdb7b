"""Rows that come as JSON."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic_core import from_json

from zoo.data.tables.cells import tidy
from zoo.data.tables.from_python import as_cell
from zoo.data.tables.layout import MAX_COLUMNS
from zoo.errors import ZooError
from zoo.inference.predictor import Predictor
from zoo.inference.preparing import Batch, checked_array
from zoo.serving import limits
from zoo.serving.limits import Refusal

_CELL_TYPES = frozenset({str, float, int, bool, type(None)})


def _rows_in(body: bytes) -> list[Any]:
    limits.require_at_most(len(body), limits.JSON_BYTES, "bytes of JSON")
    try:
        content = from_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise Refusal(400, f"the body is not JSON: {error}.") from None
    rows = content.get("rows") if isinstance(content, dict) else None
    if not (isinstance(rows, list) and rows):
        raise ZooError('a JSON body is {"rows": [...]}, with at least one row.')
    limits.require_at_most(len(rows), limits.ROWS, "rows")
    return rows


def _require_cells(rows: list[Any]) -> None:
    """A predictor would take a text in place of a row for a path, so none may reach it."""
    form = type(rows[0])
    for number, row in enumerate(rows, 1):
        if type(row) is not form or form not in (dict, list):
            raise ZooError(f"row {number}: the rows are all objects of cells by their columns' names, or all lists.")
        if not _CELL_TYPES.issuperset(map(type, row.values() if form is dict else row)):
            cells = row.items() if form is dict else enumerate(row, 1)
            column = next(name for name, cell in cells if type(cell) not in _CELL_TYPES)
            raise ZooError(f'row {number}, column "{column}": a cell is a number, a text, true, false or null.')
    columns = len(set().union(*rows)) if form is dict else len(rows[0])
    limits.require_at_most(columns, MAX_COLUMNS, "columns")
    limits.require_at_most(columns * len(rows), limits.CELLS, "cells")


class Rows:
    """A table's rows, in JSON."""

    is_light = True

    def __init__(self, body: bytes, predictor: Predictor) -> None:
        self._rows, self._predictor = _rows_in(body), predictor
        _require_cells(self._rows)
        self.count = len(self._rows)

    def batches(self) -> Iterator[Batch]:
        """As in a file, a row with an id is named by that."""
        key, start = self._predictor.card.input.id_column, 0
        has_ids = isinstance(self._rows[0], dict) and key in self._rows[0]
        for batch in self._predictor.batches(self._rows):
            rows, start = self._rows[start : start + len(batch.x)], start + len(batch.x)
            yield replace(batch, names=[tidy(as_cell(row.get(key))) for row in rows]) if has_ids else batch


class Arrays:
    """For any other model, each row in JSON is one input's numbers."""

    is_light = True

    def __init__(self, body: bytes, predictor: Predictor) -> None:
        rows, described = _rows_in(body), predictor.card.input
        try:
            with np.errstate(over="ignore"):  # What is too large becomes infinity, which is refused next.
                numbers = np.array(rows, np.float32)
        except ValueError, TypeError, OverflowError:
            raise ZooError(f"for this model, each row is a list of numbers of the shape {described.shape}.") from None
        self._x = checked_array(numbers, described, '"rows"')
        self.count = len(self._x)

    def batches(self) -> Iterator[Batch]:
        yield Batch([str(row + 1) for row in range(self.count)], self._x)
