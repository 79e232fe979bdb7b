"""Text and Parquet files of any size, in DuckDB. Columns are c0, c1, ... there, so no user's text reaches SQL."""

import csv
import gzip
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from zoo._utils.cache import scratch_folder
from zoo._utils.texts import open_text
from zoo.data.tables.cells import Cell, name_key
from zoo.data.tables.layout import (
    MAX_COLUMNS,
    MAX_ROW_BYTES,
    Layout,
    find_layout,
    find_separator,
    is_blank,
    is_comment,
    long_cells,
    records,
    unique_names,
)
from zoo.data.tables.table import Declared, Table
from zoo.errors import ZooError

_MEGABYTES = 320
_MOST_LACKING_CELLS = 20_000
"""DuckDB keeps a kilobyte for each one. A file that may lack more is looked through first."""
_COLUMNS_AHEAD, _MOST_ROWS_AHEAD = 32, 5000


def _literal(path: Path) -> str:
    """DuckDB takes every path for a pattern."""
    return re.sub(r"([*?\[])", r"[\1]", str(path.resolve()))


def _with_tight_quotes(text: str) -> str:
    """DuckDB passes over one space before a quote, but not two. Inside a cell, further spaces mean nothing either."""
    return re.sub(' {2,}"', ' "', text) if '  "' in text else text


def _declared(kind: str) -> Declared | None:
    if kind.endswith("]") or kind.startswith(("STRUCT", "MAP")):
        return "list"
    return "number" if kind.startswith(("FLOAT", "DOUBLE", "DECIMAL")) else None


def _require_remark(row: list[str], width: int, line: int) -> None:
    """A row of the wrong width must be no row of data: blank, a comment, a rule, or a line of prose."""
    is_prose = len(row) == 1 and width > 2 and re.fullmatch(r"[-=_* ]+|.*[^\W\d]\S* .+", row[0])
    if not (is_blank(row) or is_comment(row) or is_prose):
        raise ZooError(f"line {line} has {len(row)} cells, but the other rows have {width}")


class DuckTable(Table):
    def __init__(self, title: str, paths: list[Path], header: str, expected: Collection[str]) -> None:
        super().__init__(title, [], True, [])
        self._folder = scratch_folder()
        self._read_ahead: dict[tuple[str, int, range], np.ndarray] = {}
        settings = {
            "memory_limit": f"{_MEGABYTES}MB",
            "temp_directory": self._folder.name,
            "autoinstall_known_extensions": False,
        }
        self._database = duckdb.connect(config=settings)  # type: ignore[arg-type]
        # In a notebook without ipywidgets the bar is off, and even setting it off is an error.
        if self._query("SELECT current_setting('enable_progress_bar') AS shown")["shown"].item():
            self._database.execute("SET enable_progress_bar = false")
        self._files: list[tuple[int, Path, tuple[str, int, int] | None]] = []
        for path in paths:
            try:
                if path.suffix.lower() in (".parquet", ".pq"):
                    self._add_parquet(path)
                else:
                    self._add_text(path, header, expected)
            except UnicodeError:
                raise ZooError(
                    f"{path} changes its encoding part of the way through. Save it again as UTF-8."
                ) from None
            except duckdb.OutOfMemoryException:
                raise MemoryError from None
            except (duckdb.Error, EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise ZooError(f"{path} is damaged or cut off: {str(error).splitlines()[0][:200]}") from None
            except ZooError as error:
                raise ZooError(f"{path}: {str(error).rstrip('.')}.") from None

    def _insert(
        self, names: list[str], has_header: bool, columns: list[str], source: str, parameters: list[Any]
    ) -> None:
        if not self._files:
            self.names, self.has_header = names, has_header
            # Each column holds blocks of its own in memory while it is written.
            self._database.execute(f"SET memory_limit = '{max(_MEGABYTES, 2 * len(names))}MB'")
            self._database.execute(f"CREATE TABLE cells ({', '.join(f'c{n} VARCHAR' for n in range(len(names)))})")
        theirs = dict(zip(map(name_key, names), columns, strict=True))
        if theirs.keys() != set(map(name_key, self.names)):
            raise ZooError(f"its columns ({', '.join(names[:20])}) are not those of {self._files[0][1]}")
        cells = [theirs[name_key(name)] for name in self.names]
        # A row is blank if all its cells are. The first one nearly always settles that it is not.
        filled = f"CASE WHEN trim({cells[0]}) <> '' THEN true ELSE trim(concat({', '.join(cells)})) <> '' END"
        self._database.execute(f"INSERT INTO cells SELECT {', '.join(cells)} FROM {source} WHERE {filled}", parameters)
        self.count = self._query("SELECT count(*) AS n FROM cells")["n"].item()

    def _add_parquet(self, path: Path) -> None:
        # Left to itself, DuckDB would take a folder named "a=7" for the values of the column a.
        source, start = "read_parquet(?, hive_partitioning = false)", self.count
        described = self._database.execute(f"DESCRIBE FROM {source}", [_literal(path)]).fetchall()
        if len(described) > MAX_COLUMNS:
            raise ZooError(f"it has {len(described):,} columns, and the limit is {MAX_COLUMNS:,}")
        columns = [f"#{number + 1}::VARCHAR" for number in range(len(described))]
        self._insert(unique_names([row[0] for row in described]), True, columns, source, [_literal(path)])
        if not self._files:
            self.declared = {index: kind for index, row in enumerate(described) if (kind := _declared(row[1]))}
        self._files.append((start, path, None))

    def _add_text(self, path: Path, header: str, expected: Collection[str]) -> None:
        body, start = Path(self._folder.name, "body.csv"), self.count
        with open_text(path) as text, body.open("w", encoding="utf-8", newline="") as copy:
            head = text.read(2 * MAX_ROW_BYTES) + text.readline(MAX_ROW_BYTES)
            self.separator = find_separator(head)
            rows = records(head, self.separator)
            layout = find_layout([row for _, row in rows], header, expected)
            skipped = rows[layout.first_row][0] if layout.first_row < len(rows) else head.count("\n") + 1
            # DuckDB gets the rows alone, in UTF-8 with one kind of line end, and guesses nothing.
            first, lacking = "".join(head.split("\n", skipped)[skipped:]), 0
            for block in chain([first], iter(lambda: text.read(2**20) + text.readline(MAX_ROW_BYTES), "")):
                copy.write(_with_tight_quotes(block))
                lacking += block.count("\n") * (len(layout.names) - 1) - block.count(self.separator)
        if lacking > _MOST_LACKING_CELLS:
            self._check_short_rows(body, skipped, len(layout.names))
        self._read_body(body, layout)
        body.unlink()
        self._files.append((start, path, (self.separator, skipped, len(layout.names))))
        self._check_rejects(skipped, len(layout.names))

    def _check_short_rows(self, body: Path, skipped: int, width: int) -> None:
        with body.open(encoding="utf-8", newline="") as text, long_cells(), suppress(csv.Error):
            reader = csv.reader(text, delimiter=self.separator, skipinitialspace=True)
            for row in (row for row in reader if len(row) < width):
                _require_remark(row, width, skipped + reader.line_num)

    def _read_body(self, body: Path, layout: Layout) -> None:
        columns = [f"c{number}" for number in range(len(layout.names))]
        source = (
            "read_csv(?, columns = ?, delim = ?, quote = '\"', escape = '\"', new_line = '\\n', header = false, "
            "auto_detect = false, store_rejects = true, hive_partitioning = false, "
            f"max_line_size = {MAX_ROW_BYTES}, buffer_size = {8 * MAX_ROW_BYTES})"
        )
        parameters = [_literal(body), dict.fromkeys(columns, "VARCHAR"), self.separator]
        self._insert(layout.names, layout.has_header, columns, source, parameters)

    def _check_rejects(self, skipped: int, width: int) -> None:
        rejects = self._database.execute(
            "SELECT DISTINCT line, error_type::VARCHAR, csv_line FROM reject_errors ORDER BY line"
        )
        for line, kind, text in rejects.fetchall():
            if "LINE SIZE" in kind:
                raise ZooError(f"line {skipped + line} is over {MAX_ROW_BYTES:,} bytes, the limit for a cell or a row")
            row = next((row for _, row in records(text or "", self.separator) if row), [])
            if "QUOTE" in kind and not is_comment(row):
                raise ZooError(f"line {skipped + line} has a quote that is not closed, or not doubled inside a cell")
            _require_remark(row, width, skipped + line)
        self._database.execute("DROP TABLE reject_errors; DROP TABLE reject_scans")

    def _query(self, query: str, rows: range | None = None) -> dict[str, Any]:
        if rows is not None:
            query += f" WHERE rowid >= {rows.start} AND rowid < {rows.stop}"
            query += f" AND rowid % {rows.step} = {rows.start % rows.step}" if rows.step > 1 else ""
        return self._database.execute(query).fetchnumpy()

    def _column(self, expression: str, column: int, rows: range) -> np.ndarray:
        """`expression` has {0} for the column. A query on a wide table is slow to plan, so it reads ahead."""
        if (expression, column, rows) not in self._read_ahead:
            is_worth_it = len(self.names) > 4 * _COLUMNS_AHEAD and len(rows) <= _MOST_ROWS_AHEAD
            columns = range(column, min(column + (_COLUMNS_AHEAD if is_worth_it else 1), len(self.names)))
            chosen = ", ".join(f"{expression.format(f'c{each}')} AS found{each}" for each in columns)
            found = self._query(f"SELECT {chosen} FROM cells", rows)
            self._read_ahead = {(expression, each, rows): found[f"found{each}"] for each in columns}
        return self._read_ahead.pop((expression, column, rows))

    def cells(self, column: int, rows: range) -> list[Cell]:
        return self._column("coalesce({0}, '')", column, rows).tolist()

    def rows_matching(self, column: int, pattern: str) -> dict[int, str]:
        query = f"SELECT rowid, c{column} FROM cells WHERE regexp_matches(c{column}, ?) ORDER BY rowid"
        return dict(self._database.execute(query, [pattern]).fetchall())

    def plain_numbers(self, column: int, rows: range, decimal: str) -> tuple[np.ndarray, dict[int, Cell]]:
        plain = "{0}" if decimal == "." else "translate({0}, ',.', '.,')"
        number = f"CASE WHEN {{0}} IS NULL THEN 'nan' ELSE coalesce(try_cast({plain} AS DOUBLE), 'inf') END"
        values = self._column(f"({number})::DOUBLE", column, rows)
        if not (odd := np.flatnonzero(np.isinf(values))).size:
            return values, {}
        cells = self.cells(column, rows)
        return np.where(np.isinf(values), np.nan, values), {place: cells[place] for place in odd.tolist()}

    def _data_lines(self, path: Path, separator: str, skipped: int, width: int) -> Iterator[int]:
        with open_text(path) as text, long_cells():
            for _ in range(skipped):
                text.readline()
            reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
            yield from (skipped + reader.line_num for row in reader if len(row) >= width and not is_blank(row[:width]))

    def place(self, row: int) -> str:
        start, path, dialect = next(file for file in reversed(self._files) if file[0] <= row)
        lines = self._data_lines(path, *dialect) if dialect else ()
        line = next((line for index, line in enumerate(lines, start) if index == row), None)
        return f"{path}, line {line}" if line else f"{path}, row {row - start + 1}"

    def close(self) -> None:
        self._database.close()
        self._folder.cleanup()
