"""Tables that list image files: paths with labels, or pairs of paths with same or different."""

from contextlib import closing
from pathlib import Path

import numpy as np

from zoo.data.examples import TRAIN, Source
from zoo.data.images import PARTS, decoded_source, fingerprint_of, image_source
from zoo.data.pairs import CLASSES
from zoo.data.request import Request
from zoo.data.table_targets import read_targets
from zoo.errors import ZooError
from zoo.inputs.images import SUFFIXES
from zoo.tables.cells import label, name_key
from zoo.tables.opening import open_table
from zoo.tables.reading import Reader
from zoo.tables.table import Table

_ANSWERS = dict.fromkeys(("1", "true", "yes", "y", "same"), 1) | dict.fromkeys(
    ("0", "false", "no", "n", "different"), 0
)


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
    if len(paths) > 1:
        return _given_pairs(table, paths, target, parts, request)
    reader, files = Reader(table), np.array(_paths(table, paths[0]))
    are_whole = all(label(cell).isdecimal() for cell in reader.profile(target).counts)
    task = "multiclass" if request.task == "auto" and are_whole else request.task
    y, classes, kept = read_targets(reader, [target], task, request.like.classes if request.like else [])
    if not kept.any():
        raise ZooError(f'{table.title}: the column of labels, "{table.names[target]}", is empty.')
    labels = np.array(classes)[y[kept]] if classes else y[kept, 0]
    source = image_source(Path(table.title), files[kept].tolist(), labels, parts[kept], request)
    source.targets = [table.names[target]]
    source.left_out += [(file, "it has no label") for file in files[~kept].tolist()]
    return source


def _given_pairs(table: Table, paths: list[int], target: int, parts: np.ndarray, request: Request) -> Source:
    answers = [label(cell).lower() for cell in table.cells(target, range(table.count))]
    for row, answer in enumerate(answers):
        if answer not in _ANSWERS:
            raise ZooError(
                f'{table.place(row)}, column "{table.names[target]}": "{answer}" should be 1 (same) or 0 (different).'
            )
    files, places = np.unique([_paths(table, index) for index in paths[:2]], return_inverse=True)
    source, images = decoded_source(Path(table.title), files.tolist(), request)
    readable = ~np.isin(np.arange(len(files)), list(images.errors))
    pairs = places.reshape(2, -1).T
    kept = readable[pairs].all(axis=1)
    source.left_out = [(file, f"{reason}, so its pairs are left out") for file, reason in source.left_out]
    source.pairs, source.parts = (np.cumsum(readable, dtype=np.int32) - 1)[pairs[kept]], parts[kept]
    source.y, source.classes = np.array([_ANSWERS[answer] for answer in answers], np.int32)[kept], CLASSES
    source.groups = images.digests[np.sort(source.pairs, axis=1)].sum(axis=1)
    source.fingerprint = fingerprint_of(images.digests, source.pairs, source.y, source.parts, classes=CLASSES)
    if (source.parts == TRAIN).all():
        source.notes.append("The splits are by pair, so a held-out pair's images may also occur in training pairs.")
    return source


def listed_pairs(path: Path) -> list[str]:
    """The paths in a file of pairs, two by two."""
    with closing(open_table(path)) as table:
        if len(columns := path_columns(table)) < 2:
            raise ZooError(f"{path} needs two columns of image paths.")
        return [name for pair in zip(*(_paths(table, index) for index in columns[:2]), strict=True) for name in pair]
