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


def _from_columns(names: list[Any], columns: list[Any], has_header: bool = True) -> Table:
    if len({len(column) for column in columns}) > 1:
        raise ZooError("the columns differ in length.")
    rows = list(zip(*(map(as_cell, column) for column in columns), strict=True))
    if not rows:
        raise ZooError("the table has no rows.")
    table = Table(_TITLE, unique_names(list(map(str, names))), has_header, rows)
    for index, column in enumerate(columns):
        if any(isinstance(cell, _LISTS) for cell in column[:1000]):
            table.declared[index] = "list"
    return table


def _from_frame(frame: Any) -> Table:
    """Of pandas or polars."""
    series = frame.get_columns() if hasattr(frame, "get_columns") else [column for _, column in frame.items()]
    table = _from_columns(list(frame.columns), [column.to_list() for column in series])
    for index, column in enumerate(series):
        if str(column.dtype).lower().startswith(("categor", "enum")):
            table.declared[index] = "category"
    return table


def table_from_python(value: Any) -> Table:
    """A dict of cells, a list of such rows, a dict of columns, a data frame or one of its rows, or lists of cells."""
    if hasattr(value, "to_dict"):
        return _from_frame(value) if hasattr(value, "columns") else table_from_python([value.to_dict()])
    if isinstance(value, Mapping) and all(isinstance(each, list | tuple | np.ndarray) for each in value.values()):
        return _from_columns(list(value), list(value.values()))
    rows = [value] if isinstance(value, Mapping) else value
    if not isinstance(rows, list | tuple | np.ndarray) or not len(rows):
        raise ZooError("give a table's file, a dict of cells, or a list of rows.")
    if isinstance(rows[0], Mapping):
        keys = list(dict.fromkeys(key for row in rows for key in row))
        return _from_columns(keys, [[row.get(key) for row in rows] for key in keys])
    rows = rows if isinstance(rows[0], list | tuple | np.ndarray) else [rows]
    if len({len(row) for row in rows}) > 1:
        raise ZooError("the rows differ in length.")
    return _from_columns([""] * len(rows[0]), list(zip(*rows, strict=True)), has_header=False)
