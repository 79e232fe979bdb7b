"""A table of cells, whatever it came from."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from zoo.data.tables.cells import Cell, name_key
from zoo.errors import ZooError, unknown

Declared = Literal["number", "category", "list"]
SAMPLE_ROWS = 2000
_SAMPLE_CELLS, _CELLS_A_CHUNK = 400_000, 2**21


class Table:
    """This one holds its cells in lists. `zoo.data.tables.duck` has the one for files of any size."""

    separator = ""
    """Only a text file has one."""

    def __init__(
        self, title: str, names: list[str], has_header: bool, rows: Sequence[Sequence[Cell]], lines: Sequence[int] = ()
    ) -> None:
        self.title, self.names, self.has_header, self.count = title, names, has_header, len(rows)
        self._rows, self._lines = rows, lines
        self.declared: dict[int, Declared] = {}
        """The types of those columns for which a data frame or a Parquet file says more than the cells do."""

    def cells(self, column: int, rows: range) -> list[Cell]:
        return [self._rows[row][column] for row in rows]

    def plain_numbers(self, column: int, rows: range, decimal: str) -> tuple[np.ndarray, dict[int, Cell]]:
        """The cells that are numbers as they stand, with NaN for the others, and those others by their place."""
        cells = self.cells(column, rows)
        others = {place: cell for place, cell in enumerate(cells) if isinstance(cell, str) or not math.isfinite(cell)}
        return np.array([np.nan if place in others else cell for place, cell in enumerate(cells)], float), dict(others)

    def rows_matching(self, column: int, pattern: str) -> dict[int, str]:
        """The cells that a regular expression is found in, by their rows."""
        found, cells = re.compile(pattern).search, enumerate(self.cells(column, range(self.count)))
        return {row: cell for row, cell in cells if isinstance(cell, str) and found(cell)}

    def place(self, row: int) -> str:
        """Where a row is, for a person to find it."""
        return f"{self.title}, row {self._lines[row] if self._lines else row + 1}"

    def close(self) -> None:
        pass

    @property
    def sample_rows(self) -> range:
        """Rows from all over the table, and fewer of a very wide one."""
        wanted = int(np.clip(_SAMPLE_CELLS // max(len(self.names), 1), SAMPLE_ROWS // 10, SAMPLE_ROWS))
        return range(0, self.count, (self.count // wanted) | 1)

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
