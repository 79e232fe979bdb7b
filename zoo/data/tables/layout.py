"""Finding the table in the first lines of a file: its separator, where it starts, and whether it has a header."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

from zoo.data.tables.cells import Cell, is_date, is_empty, is_number, name_key, tidy, unit_of
from zoo.errors import ZooError

MAX_COLUMNS = 5_000
MAX_ROW_BYTES = 1_000_000
_ROWS_LOOKED_AT = 300

type Row = Sequence[Cell]


@dataclass(frozen=True)
class Layout:
    names: list[str]
    has_header: bool
    first_row: int
    """The place of the first row of data among all rows, titles and header included."""


@contextmanager
def long_cells() -> Iterator[None]:
    """The csv module's limit belongs to the whole process, so it is raised only for this long."""
    before = csv.field_size_limit(MAX_ROW_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def is_blank(row: Row) -> bool:
    return not any(map(tidy, row))


def is_comment(row: Row) -> bool:
    text = tidy(row[0]) if row else ""
    return text.startswith(("#", "//", "sep=")) and not is_empty(text)


@long_cells()
def records(text: str, separator: str) -> list[tuple[int, list[str]]]:
    """The first rows, each with the number of lines before it. A quote in a comment opens nothing."""
    lines = (line.replace('"', "'") if line.startswith("# ") else line for line in io.StringIO(text))
    reader, found, before = csv.reader(lines, delimiter=separator, skipinitialspace=True), [], 0
    try:
        for row in islice(reader, _ROWS_LOOKED_AT):
            found.append((before, row))
            before = reader.line_num
    except csv.Error:
        raise ZooError(
            f"line {before + 1} starts a cell over {MAX_ROW_BYTES:,} characters, the limit, or a quote that never ends"
        ) from None
    return found


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it. A lone cell may be a title."""
    filled = [row for row in rows if not is_blank(row)]
    widths = Counter(len(row) for row in [row for row in filled if not is_comment(row)] or filled)
    return max(widths.items(), key=lambda item: (item[1] * (4 if item[0] > 1 else 1), item[0]), default=(0, 0))


def find_separator(text: str) -> str:
    """The one that splits most rows alike. Commas lose a tie, since they also stand inside numbers."""

    def rows_split_alike(mark: str) -> int:
        rows = [row for _, row in records(text, mark)]
        width, count = usual_width(rows)
        # The wrong separator cuts through quoted cells, and leaves their quotes behind.
        cut_quotes = sum(any(cell.count('"') % 2 for cell in row) for row in rows if not is_comment(row))
        return 2 * count - cut_quotes if width > 1 else 0

    merits = {mark: rows_split_alike(mark) for mark in "\t;|,"}
    return max(merits, key=merits.__getitem__) if any(merits.values()) else ","


def _is_value(cell: Cell) -> bool:
    return is_number(cell) or is_date(cell) or bool(unit_of(cell))


def _names_columns(first: Row, body: Sequence[Row], expected: Collection[str]) -> bool:
    texts = [tidy(cell) for cell in first]
    if {name_key(text) for text in texts} & set(expected) or (
        len(texts) > 3 and texts == [str(n) for n in range(len(texts))]
    ):
        return True
    columns = [[cell for cell in column if not is_empty(cell)] for column in zip(*body[:50], strict=True)]
    of_values = [
        cell
        for cell, column in zip(first, columns, strict=False)
        if column and sum(map(_is_value, column)) > 0.8 * len(column)
    ]
    if of_values:
        return any(
            not (is_empty(cell) or is_number(cell) or is_date(cell) or (" " in tidy(cell) and unit_of(cell)))
            for cell in of_values
        ) and not (all(map(unit_of, of_values)) and any(unit_of(of_values[0]) == unit_of(cell) for cell in body[0]))
    recurs = any(
        text in map(tidy, column) for text, column in zip(texts, zip(*body, strict=True), strict=False) if text
    )
    return not recurs and not any(map(is_number, first)) and not any("." in text[-5:-2] for text in texts)


def _is_title(row: Row, following: Sequence[Row], width: int) -> bool:
    """A spreadsheet pads a title with empty cells, so it is known by how few it fills."""
    filled = [bool(tidy(cell)) for cell in row]
    usual = (
        sorted(sum(bool(tidy(cell)) for cell in other) for other in following)[len(following) // 2]
        if following
        else width
    )
    return (sum(filled) * 2 <= usual and not is_number(next(cell for cell in row if tidy(cell)))) or (
        sum(filled) == 2 < usual and tidy(row[0]).endswith(":")
    )


def find_layout(rows: Sequence[Row], header: str = "auto", expected: Collection[str] = ()) -> Layout:
    """`expected` are the keys of names that a trained model knows, which settle that a row is the header."""
    width, _ = usual_width(rows)
    if not width:
        raise ZooError("it is empty")
    if width > MAX_COLUMNS:
        raise ZooError(f"it has {width:,} columns, and the limit is {MAX_COLUMNS:,}")
    fitting = [index for index, row in enumerate(rows) if len(row) == width and not is_blank(row)]
    plain = [index for index in fitting if not is_comment(rows[index])]
    candidates = (
        plain if len(plain) * 2 > len(fitting) or 0 < len(plain) == len(fitting) - fitting.index(plain[0]) else fitting
    )
    body = [rows[index] for index in candidates]
    start = next((place for place, row in enumerate(body[:20]) if not _is_title(row, body[place + 1 :], width)), 0)
    index = candidates[start]
    above = rows[index - 1] if index else []
    has_header = header == "yes" or (header == "auto" and _names_columns(body[start], body[start + 1 :], expected))
    if not has_header and header == "auto" and len(above) == width > 1 and is_comment(above) and all(map(tidy, above)):
        # NumPy writes its header as a comment, and "#" is also a name for a column of row numbers.
        return Layout(unique_names([tidy(above[0]).lstrip("# ") or "#", *above[1:]]), True, index)
    if not has_header and header == "auto" and len(above) != width and not is_comment(above):
        # A separator at the end of the header alone, or of the rows alone, is harmless. Anything else is ragged.
        longer = [above] if len(above) > width else body
        if abs(len(above) - width) == 1 and is_blank([row[-1] for row in longer]) and not is_blank(above):
            return Layout(unique_names([*above, ""][:width]), True, index)
        if sum(bool(tidy(cell)) for cell in above) > max(width / 2, 1):
            raise ZooError(f"line {index} has {len(above)} cells, but the rows after it have {width}")
    return Layout(unique_names(body[start] if has_header else [""] * width), has_header, index + has_header)


def unique_names(cells: Row) -> list[str]:
    names: dict[str, str] = {}
    for number, cell in enumerate(cells, 1):
        name = tidy(cell) or f"column{number}"
        while name_key(name) in names:
            name += f" ({number})"
        names[name_key(name)] = name
    return list(names.values())
