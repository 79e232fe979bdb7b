"""Data frames, dicts and lists as tables."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np

from zoo.data.tables.cells import Cell
from zoo.data.tables.layout import unique_names
from zoo.data.tables.table import Table
from zoo.errors import ZooError

_TITLE = "the rows"
_LISTS = (list, tuple, set, dict, np.ndarray)


def as_cell(value: Any) -> Cell:
    """A duration is its seconds."""
    if isinstance(value, str):
        return value
    if isinstance(value, _LISTS):
        return str(value)
    if value is None or type(value).__name__ == "NAType" or value != value:  # pandas's NA cannot be compared.
        return ""
    if isinstance(value, timedelta | np.timedelta64):
        return value.total_seconds() if isinstance(value, timedelta) else float(value / np.timedelta64(1, "s"))
    if isinstance(value, bool | np.bool_) or (isinstance(value, int | np.integer) and abs(int(value)) > 2**53):
        return str(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return float(value) if isinstance(value, int | float | np.integer | np.floating) else str(value)


class _Columns(Table):
    """It holds columns. One that is an array of numbers is never taken apart into cells."""

    def __init__(self, names: list[Any], columns: list[Any], has_header: bool = True) -> None:
        if len({len(column) for column in columns}) > 1:
            raise ZooError("the columns differ in length.")
        if not columns or not len(columns[0]):
            raise ZooError("the table has no rows.")
        super().__init__(_TITLE, unique_names(list(map(str, names))), has_header, [])
        self._columns, self.count = columns, len(columns[0])
        for index, column in enumerate(columns):
            if not _holds_numbers(column) and any(isinstance(cell, _LISTS) for cell in column[:1000]):
                self.declared[index] = "list"

    def cells(self, column: int, rows: range) -> list[Cell]:
        return list(map(as_cell, self._columns[column][rows.start : rows.stop : rows.step]))

    def plain_numbers(self, column: int, rows: range, decimal: str) -> tuple[np.ndarray, dict[int, Cell]]:
        values = self._columns[column]
        if not _holds_numbers(values) or np.isinf(values := values[rows.start : rows.stop : rows.step]).any():
            return super().plain_numbers(column, rows, decimal)
        return values.astype(float), {}


def _holds_numbers(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "uif"


def _series(frame: Any) -> list[Any]:
    return frame.get_columns() if hasattr(frame, "get_columns") else [column for _, column in frame.items()]


def _values(series: Any) -> Any:
    is_numbers = str(series.dtype).lower().startswith(("int", "uint", "float")) and "interval" not in str(series.dtype)
    return values if is_numbers and _holds_numbers(values := series.to_numpy()) else series.to_list()


def frame_with_targets(frame: Any, y: Any) -> tuple[Table, list[str]]:
    """One table, and the targets' names in it."""
    if len(y) != len(frame):
        raise ZooError(f"the frame has {len(frame):,} rows but y has {len(y):,}. Give one target a row.")
    if hasattr(y, "columns"):
        targets = dict(zip(y.columns, map(_values, _series(y)), strict=True))
    elif hasattr(y, "to_list"):
        targets = {y.name or "y": _values(y)}
    elif (y := np.asarray(y)).ndim == 1:
        targets = {"y": y}
    else:
        targets = {f"y{number}": column for number, column in enumerate(y.T, 1)}
    if twice := [name for name in targets if name in frame.columns and hasattr(y, "to_numpy")]:
        raise ZooError(f'the target "{twice[0]}" is a column of the frame too, which would give it away. Drop it.')
    table = _from_frame(frame, targets)
    return table, table.names[-len(targets) :]


def _from_frame(frame: Any, more: Mapping[str, Any] | None = None) -> Table:
    """Of pandas or polars."""
    series, more = _series(frame), more or {}
    table = _Columns([*frame.columns, *more], [*map(_values, series), *more.values()])
    for index, column in enumerate(series):
        if str(column.dtype).lower().startswith(("categor", "enum")):
            table.declared[index] = "category"
    return table


def table_from_python(value: Any) -> Table:
    """A dict of cells, a list of such rows, a dict of columns, a data frame or one of its rows, or lists of cells."""
    if hasattr(value, "to_dict"):
        return _from_frame(value) if hasattr(value, "columns") else table_from_python([value.to_dict()])
    if isinstance(value, Mapping) and all(isinstance(each, list | tuple | np.ndarray) for each in value.values()):
        return _Columns(list(value), list(value.values()))
    rows = [value] if isinstance(value, Mapping) else value
    if not isinstance(rows, list | tuple | np.ndarray) or not len(rows):
        raise ZooError("give a table's file, a dict of cells, or a list of rows.")
    if isinstance(rows[0], Mapping):
        keys = list(dict.fromkeys(key for row in rows for key in row))
        return _Columns(keys, [[row.get(key) for row in rows] for key in keys])
    rows = rows if isinstance(rows[0], list | tuple | np.ndarray) else [rows]
    if len({len(row) for row in rows}) > 1:
        raise ZooError("the rows differ in length.")
    return _Columns([""] * len(rows[0]), list(zip(*rows, strict=True)), has_header=False)
