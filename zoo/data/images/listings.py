"""Tables that list image files, one or two a row, by their paths or by ids that are the files' names."""

import re
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from zoo.data.examples import Source
from zoo.data.images.finding import image_files
from zoo.data.images.opening import has_picture_suffix
from zoo.data.images.source import PARTS, image_source
from zoo.data.request import Request
from zoo.data.tables.cells import label, name_key, tidy
from zoo.data.tables.opening import open_table
from zoo.data.tables.reading import Reader
from zoo.data.tables.table import Table
from zoo.data.tables.targets import TableTargets, named_targets
from zoo.errors import ZooError, listing

_ROWS_LOOKED_AT = _COLUMNS_LOOKED_AT = 20
_PATH_AND_MORE = re.compile(r"(.+?\.\w{3,4}) (.+)")
_USUAL_TARGETS = ("label", "labels", "class", "classname", "target", "tags", "category")


def _split_at_spaces(table: Table) -> Table:
    """A list such as "cats/my cat.jpg 3", which a reader of tables finds to have one column."""
    if len(table.names) > 1:
        return table
    lines = [tidy(cell) for cell in table.cells(0, range(table.count))]
    rows = [
        match and [match[1], *match[2].split()] for match in map(_PATH_AND_MORE.fullmatch, [table.names[0], *lines])
    ]
    rows = rows if table.has_header and rows[0] and "." in table.names[0] else rows[1:]
    if not all(rows) or not any(has_picture_suffix(row[0]) for row in rows if row):
        return table
    cells = [row for row in rows if row]
    if len({len(row) for row in cells}) > 1 or not all(cell.isdecimal() for cell in cells[0][1:-1]):
        cells = [[row[0], " ".join(row[1:])] for row in cells]  # The labels have spaces too.
    return Table(table.title, [f"column{number + 1}" for number in range(len(cells[0]))], False, cells)


class Listing:
    def __init__(self, table: Table, by_id: bool) -> None:
        """With `by_id`, a table that has no paths may name the images in and under its folder."""
        table = _split_at_spaces(table)
        self.table, self.home = table, Path(table.title).parent
        rows, columns = range(min(table.count, _ROWS_LOOKED_AT)), range(min(len(table.names), _COLUMNS_LOOKED_AT))
        cells = [[tidy(cell) for cell in table.cells(index, rows)] for index in columns]
        self.columns = [n for n in columns if 2 * sum(map(has_picture_suffix, cells[n])) > len(rows)]
        if by_id and not self.columns and Path(table.title).is_file():
            # Labels such as 0 and 1 may be names of files too, but ids do not repeat.
            self.columns = [n for n in columns if 2 * len(self._by_name.keys() & cells[n]) > len(rows)][:1]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        """The images in and under the table's folder, by their names with and without the extension."""
        found = defaultdict(list)
        for file in image_files(self.home):
            for name in (Path(file).name, Path(file).stem):
                found[name].append(file)
        return found

    def _file(self, cell: str, row: int) -> str:
        """A path is relative to the table's own folder or to one under it, with either kind of slash."""
        path = self.home / cell.replace("\\", "/")
        if path.is_file():
            return str(path)
        folders = path.relative_to(self.home).parts[:-1] if path.is_relative_to(self.home) else path.parts
        if not (
            found := [
                file for file in self._by_name.get(path.name, ()) if Path(file).parts[-1 - len(folders) : -1] == folders
            ]
        ):
            return str(path)
        if len(found) > 1:
            raise ZooError(f'{self.table.place(row)}: "{cell}" could be {listing(found, 3)}. Give the whole path.')
        return found[0]

    def files(self, count: int) -> np.ndarray:
        """A row for each of the table's, with the files of its first `count` columns of images."""
        columns = (self.table.cells(index, range(self.table.count)) for index in self.columns[:count])
        named = ([cell.strip() if isinstance(cell, str) else tidy(cell) for cell in cells] for cells in columns)
        return np.array([[self._file(cell, row) for row, cell in enumerate(cells)] for cells in named]).T

    def _split_column(self) -> int | None:
        keys = list(map(name_key, self.table.names))
        return next((index for index, key in enumerate(keys) if key in ("split", "subset", "set")), None)

    def _parts(self) -> np.ndarray:
        table, index = self.table, self._split_column()
        cells = ["train"] * table.count if index is None else table.cells(index, range(table.count))
        words = [label(cell).lower() for cell in cells]
        if (strange := next((row for row, word in enumerate(words) if word not in PARTS), None)) is not None:
            raise ZooError(f'{table.place(strange)}: the split "{words[strange]}" is not train, validation or test.')
        return np.array([PARTS[word] for word in words])

    def _target_columns(self, request: Request) -> list[int]:
        table, known = self.table, request.like.targets if request.like else []
        others = [index for index in range(len(table.names)) if index not in (*self.columns, self._split_column())]
        if not others:
            raise ZooError(f"{table.title} lists images, but has no column of labels.")
        names = request.settings.target or [name for name in known if table.index(name) is not None]
        usual = [index for index in others if name_key(table.names[index]) in _USUAL_TARGETS]
        if len(found := named_targets(table, names) or usual or others) > 1 and not names:
            choices = listing(table.names[index] if table.has_header else index + 1 for index in others)
            raise ZooError(
                f"{table.title} has several possible targets: {choices}. "
                "Name one with --target, or tags with commas between them."
            )
        return found

    def source(self, request: Request) -> Source:
        table, files, parts = self.table, self.files(2), self._parts()
        known = request.like.classes if request.like else []
        targets = request.read_targets(
            TableTargets(Reader(table), self._target_columns(request), known, files.shape[1])
        )
        if not (kept := targets.present).any():
            raise ZooError(f"{table.title}: the target {listing(targets.names)} is empty in every row.")
        unlabelled = [(file, "it has no label") for file in files[~kept, 0].tolist()]
        listed = files[kept, 0] if files.shape[1] == 1 else files[kept]
        source = image_source(Path(table.title), listed, targets.take(kept), parts[kept], request)
        return replace(source, left_out=[*source.left_out, *unlabelled], origin=f"the column {listing(targets.names)}")


def listed_files(path: Path, columns: int) -> list[str]:
    """The files in a table's first columns of images, row by row."""
    with closing(open_table(path)) as table:
        if len((found := Listing(table, by_id=True)).columns) < columns:
            raise ZooError(
                f"{path} needs {'a column' if columns == 1 else f'{columns} columns'} of image paths or ids."
            )
        return found.files(columns).ravel().tolist()
