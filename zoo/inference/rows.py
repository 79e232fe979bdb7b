"""Predictions as rows of CSV or JSON."""

import csv
import json
from collections.abc import Iterable, Iterator
from typing import IO, Any

from zoo._utils.spreadsheets import as_text
from zoo.tasks.base import Columns


def write_rows(file: IO[str], blocks: Iterable[Columns], as_json: bool) -> None:
    """Write each block of columns as it comes."""
    writer = csv.writer(file, lineterminator="\n")
    for number, columns in enumerate(blocks):
        rows: Iterator[Any]
        if as_json:
            rows = zip(*columns.values(), strict=True)
            file.writelines(json.dumps(dict(zip(columns, row, strict=True)), ensure_ascii=False) + "\n" for row in rows)
        else:
            if number == 0:
                writer.writerow(columns)
            safe = (map(as_text, cells) if isinstance(cells[0], str) else cells for cells in columns.values())
            writer.writerows(zip(*safe, strict=True))
        file.flush()
