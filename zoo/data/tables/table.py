"""A table of cells, whatever it came from."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np

from zoo.data.tables.cells import Cell, name_key, tidy
from zoo.errors import ZooError, unknown

SAMPLE_ROWS = 2000
_CELLS_A_CHUNK = 2**21


class Table:
    """This one holds its cells in lists. `zoo.data.tables.duck` has the one for files of any size."""

    separator = ","

    def __init__(
        self, title: str, names: list[str], has_header: bool, rows: Sequence[Sequence[Cell]], lines: Sequence[int] = ()
    ) -> None:
        self.title, self.names, self.has_header, self.count = title, names, has_header, len(rows)
        self._rows, self._lines = rows, lines

    def cells(self, column: int, rows: range) -> list[Cell]:
        return [self._rows[row][column] for row in rows]

    def plain_numbers(self, column: int, rows: range, decimal: str) -> tuple[np.ndarray, dict[int, Cell]]:
        """The cells that are numbers as they stand, with NaN for the others, and those others by their place."""
        cells = self.cells(column, rows)
        others = {place: cell for place, cell in enumerate(cells) if isinstance(cell, str) or not math.isfinite(cell)}
        return np.array([np.nan if place in others else cell for place, cell in enumerate(cells)], float), dict(others)

    def place(self, row: int) -> str:
        """Where a row is, for a person to find it."""
        return f"{self.title}, row {self._lines[row] if self._lines else row + 1}"

    def close(self) -> None:
        pass

    @property
    def sample_rows(self) -> range:
        """Rows from all over the table."""
        return range(0, self.count, (self.count // SAMPLE_ROWS) | 1)

    def chunks(self, width: int = 1) -> Iterator[range]:
        size = int(np.clip(_CELLS_A_CHUNK // max(width, 1), 256, 2**17))
        return (range(start, min(start + size, self.count)) for start in range(0, self.count, size))

    def index(self, name: str) -> int | None:
        keys = [name_key(each) for each in self.names]
        return keys.index(name_key(name)) if name_key(name) in keys else None

    def find(self, name: str, purpose: str) -> int:
        """A column by name, or by position: 1 is the first and -1 the last."""
        if (index := self.index(name)) is not None:
            return index
        if name.removeprefix("-").isdecimal() and len(name) < 9 and 1 <= abs(int(name)) <= len(self.names):
            return int(name) - 1 if int(name) > 0 else len(self.names) + int(name)
        hint = " Positions count from 1." if name == "0" else ""
        raise ZooError(f"{self.title}: {unknown(f'{purpose} column', name, self.names, list_all=True)}{hint}")


def as_cell(value: Any) -> Cell:
    if value is None or value != value:
        return ""
    if isinstance(value, bool | np.bool_ | date):
        return str(value)
    if isinstance(value, int | np.integer) and abs(int(value)) > 2**53:
        return str(value)
    return float(value) if isinstance(value, int | float | np.number) else str(value)


def table_from_python(value: Any) -> Table:
    """A dict of cells, a list of such rows, a dict of columns, a data frame, or lists of cells."""
    if hasattr(value, "columns") and hasattr(value, "to_dict"):
        value = {name: value[name].to_list() for name in value.columns}
    if isinstance(value, Mapping):
        are_columns = all(isinstance(each, list | tuple | np.ndarray) for each in value.values())
        if are_columns and len({len(each) for each in value.values()}) > 1:
            raise ZooError("the columns differ in length.")
        value = (
            [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
            if are_columns
            else [value]
        )
    if not isinstance(value, list | tuple | np.ndarray) or not len(value):
        raise ZooError("give a table's file, a dict of cells, or a list of rows.")
    if isinstance(value[0], Mapping):
        keys = list(dict.fromkeys(key for row in value for key in row))
        return Table(
            "the rows",
            [tidy(str(key)) for key in keys],
            True,
            [[as_cell(row.get(key)) for key in keys] for row in value],
        )
    rows = [[as_cell(cell) for cell in row] for row in (value if np.ndim(value[0]) else [value])]
    if len({len(row) for row in rows}) > 1:
        raise ZooError("the rows differ in length.")
    return Table("the rows", [f"column{number + 1}" for number in range(len(rows[0]))], False, rows)
