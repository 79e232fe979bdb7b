"""Uploaded CSV files, in any dialect. The table reader gets each under a name that the server chooses."""

import csv
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from zoo._utils.texts import open_text
from zoo.data.tables.layout import MAX_ROW_BYTES, find_separator, long_cells, records, usual_width
from zoo.errors import ZooError
from zoo.inference.predictor import Predictor
from zoo.inference.preparing import Batch
from zoo.serving import limits
from zoo.serving.forms import File
from zoo.serving.limits import Refusal

_NOT_TEXT = (b"PK\3\4", b"PAR1", b"\x1f\x8b", b"\xd0\xcf\x11\xe0", b"\x89PNG", b"\xff\xd8\xff")
_MOST_REJECTS = 20_000
_SPARE_LINES = 1000
"""For headers and notes. The rows themselves are counted exactly when they are read."""


def _widths(lines: Iterable[str], separator: str) -> Iterator[tuple[int, int | None]]:
    """Each row's line, and its number of cells: None where a quote is misplaced. Spaces may follow a quote."""
    reader = csv.reader(
        (re.sub('" +', '"', line) if '" ' in line else line for line in lines),
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
    )
    while True:
        try:
            yield from ((reader.line_num, len(row)) for row in reader if row)
            return
        except csv.Error:
            yield reader.line_num, None


def _require_cheap_to_read(path: Path) -> None:
    """DuckDB keeps a record, with a copy of the line, for each cell that is missing, spare or badly quoted."""
    with open_text(path) as text, long_cells():
        head = text.read(2 * MAX_ROW_BYTES)
        separator = find_separator(head)
        width, _ = usual_width([row for _, row in records(head, separator)])
        text.seek(0)
        rejects = 0
        for count, (line, cells) in enumerate(_widths(text, separator), -_SPARE_LINES):
            limits.require_at_most(count, limits.ROWS, "rows")
            limits.require_at_most(count * width, limits.CELLS, "cells")
            rejects += abs((cells or 0) - width)
            if width and rejects > _MOST_REJECTS:
                fault = f"{cells} cells, but the other rows have {width}" if cells else "a misplaced quote"
                raise ZooError(f"line {line} has {fault}")


class TextFiles:
    count, is_light = 0, False

    def __init__(self, files: list[File], predictor: Predictor) -> None:
        self._files, self._predictor = files, predictor
        for file in files:
            if file.content.startswith(_NOT_TEXT):
                raise Refusal(415, f"{file.name} is not text. This model takes a table: save it as CSV.")

    def _read(self, file: File, path: Path) -> Iterator[Batch]:
        path.write_bytes(file.content)
        try:
            _require_cheap_to_read(path)
        except Refusal:
            raise
        except (ZooError, UnicodeError) as error:
            raise ZooError(f"{file.name}: {error}.") from None
        try:
            yield from self._predictor.batches(path)
        except ZooError as error:
            raise ZooError(str(error).replace(os.fspath(path), file.name)) from None

    def batches(self) -> Iterator[Batch]:
        with tempfile.TemporaryDirectory(prefix="zoo-") as folder:
            for file in self._files:
                yield from self._read(file, Path(folder, "rows.csv"))
