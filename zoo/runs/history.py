"""`history.csv`: one row an epoch."""

import csv
from pathlib import Path
from typing import Any

from zoo._utils.files import write_csv

type Row = dict[str, Any]
"""One epoch. Callbacks may add columns of their own."""


class History(list[Row]):
    """The rows. A column's name gives that column, as in `run.history["val_loss"]`."""

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if not any(key in row for row in self):
            raise KeyError(key)
        return [row.get(key) for row in self]


def write_history(path: Path, rows: list[Row]) -> None:
    columns = list(dict.fromkeys(["epoch", *(key for row in rows for key in row)]))
    write_csv(path, [columns, *(map(row.get, columns) for row in rows)])


def _cell(text: str) -> Any:
    try:
        return int(text) if text.isdigit() else float(text)
    except ValueError:
        return text


def read_history(path: Path) -> History:
    """A pretrained model has no history file, and so no rows."""
    if not path.is_file():
        return History()
    with path.open(newline="", encoding="utf-8") as file:
        return History({key: _cell(text) for key, text in row.items() if text} for row in csv.DictReader(file))
