"""Tables that list image files: paths with labels, or pairs of paths with same or different."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from zoo.data.examples import Source
from zoo.data.images.reading import SUFFIXES
from zoo.data.images.source import PARTS, image_source
from zoo.data.request import Request
from zoo.data.tables.cells import label, name_key
from zoo.data.tables.opening import open_table
from zoo.data.tables.reading import Reader
from zoo.data.tables.table import Table
from zoo.data.tables.targets import TableTargets
from zoo.errors import ZooError


def path_columns(table: Table) -> list[int]:
    """The columns whose cells are mostly names of image files."""
    rows = range(min(table.count, 20))
    shares = [
        sum(str(cell).strip().lower().endswith(SUFFIXES) for cell in table.cells(index, rows))
        for index in range(min(len(table.names), 20))
    ]
    return [index for index, count in enumerate(shares) if count * 2 > len(rows)]


def _paths(table: Table, index: int) -> list[str]:
    """Relative to the listing's own folder, with either kind of slash."""
    home = Path(table.title).parent
    return [str(home / str(cell).strip().replace("\\", "/")) for cell in table.cells(index, range(table.count))]


def _labels_and_parts(table: Table, paths: list[int], request: Request) -> tuple[int, np.ndarray]:
    split = next(
        (index for index, name in enumerate(table.names) if name_key(name) in ("split", "subset", "set")), None
    )
    others = [index for index in range(len(table.names)) if index not in (*paths, split)]
    if not others:
        raise ZooError(f"{table.title} lists images, but has no column of labels.")
    target = table.find(request.settings.target[0], "target") if request.settings.target else others[-1]
    words = (
        ["train"] * table.count
        if split is None
        else [label(cell).lower() for cell in table.cells(split, range(table.count))]
    )
    if (strange := next((row for row, word in enumerate(words) if word not in PARTS), None)) is not None:
        raise ZooError(f'{table.place(strange)}: the split "{words[strange]}" is not train, validation or test.')
    return target, np.array([PARTS[word] for word in words])


def read_listing(table: Table, paths: list[int], request: Request) -> Source:
    target, parts = _labels_and_parts(table, paths, request)
    files = np.array([_paths(table, index) for index in paths[:2]]).T
    known = request.like.classes if request.like else []
    targets = request.read_targets(TableTargets(Reader(table), [target], known, pictures=files.shape[1]))
    if not (kept := targets.present).any():
        raise ZooError(f'{table.title}: the column of labels, "{table.names[target]}", is empty.')
    unlabelled = [(file, "it has no label") for file in files[~kept, 0].tolist()]
    listed = files[kept, 0] if len(paths) == 1 else files[kept]
    source = image_source(Path(table.title), listed, targets.take(kept), parts[kept], request)
    return replace(source, left_out=[*source.left_out, *unlabelled])


def listed_files(path: Path, columns: int) -> list[str]:
    """The paths in a table's first columns of images, row by row."""
    with closing(open_table(path)) as table:
        if len(found := path_columns(table)) < columns:
            raise ZooError(f"{path} needs {columns} columns of image paths.")
        return np.array([_paths(table, index) for index in found[:columns]]).T.ravel().tolist()
