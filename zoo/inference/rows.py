"""Predictions as rows of CSV or JSON."""

import csv
import json
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

from zoo._utils.files import atomic
from zoo._utils.spreadsheets import as_text
from zoo.tasks.base import Columns


def _for_csv(cells: Any) -> Iterable[Any]:
    if isinstance(cells[0], bool):
        return map(int, cells)
    return map(as_text, cells) if isinstance(cells[0], str) else cells


def as_objects(columns: Columns) -> list[dict[str, Any]]:
    """One for each input."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def write_rows(file: IO[str], blocks: Iterable[Columns], as_json: bool) -> None:
    """Write each block of columns as it comes."""
    writer = csv.writer(file, lineterminator="\n")
    for number, columns in enumerate(blocks):
        if as_json:
            file.writelines(json.dumps(each, ensure_ascii=False) + "\n" for each in as_objects(columns))
        else:
            if number == 0:
                writer.writerow(map(as_text, columns))
            safe = map(_for_csv, columns.values())
            writer.writerows(zip(*safe, strict=True))
        file.flush()


def write_file(path: Path, blocks: Iterable[Columns], as_json: bool = False) -> None:
    """A new file, which appears only when it is whole."""
    with (
        atomic(path, new=True) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        write_rows(file, blocks, as_json or path.suffix == ".jsonl")
