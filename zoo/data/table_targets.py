"""A table's target columns as classes or numbers."""

from collections import Counter

import numpy as np

from zoo.data.labels import MAX_CLASSES, check_class_count, in_natural_order, numbers_are_classes
from zoo.errors import ZooError
from zoo.runs.card import Column
from zoo.tables.cells import label, label_key
from zoo.tables.reading import Reader


def whole_column(reader: Reader, index: int, column: Column) -> np.ndarray:
    column = reader.settled(index, column)
    return np.concatenate([reader.values(index, column, rows) for rows in reader.table.chunks()])


def _classes(reader: Reader, index: int, known: list[str]) -> tuple[np.ndarray, list[str]]:
    """Labels that differ only in letter case are one class, spelled as the model has it or as most rows do."""
    table, numbers, spellings = reader.table, {"": 0}, Counter[str]()
    blocks = []
    for rows in table.chunks():
        blocks.append(reader.codes(index, rows, numbers, room=MAX_CLASSES + 2))
        check_class_count(len(numbers) - 1, f'{table.title}: the target "{table.names[index]}"')
        for cell, count in Counter(table.cells(index, rows)).items():
            spellings[label(cell)] += count
    codes = np.concatenate(blocks)
    codes[list(reader.skipped)] = 0
    spelled = {label_key(name): name for name in [*sorted(spellings, key=lambda name: (spellings[name], name)), *known]}
    used = np.bincount(codes, minlength=len(numbers)) > 0
    classes = in_natural_order(spelled[key] for key, number in numbers.items() if key and used[number])
    places = {name: place for place, name in enumerate(classes)}
    return np.array([places.get(spelled.get(key, ""), -1) for key in numbers], np.int32)[codes], classes


def read_targets(
    reader: Reader, indices: list[int], task: str, known: list[str]
) -> tuple[np.ndarray, list[str], np.ndarray]:
    """The labels or values, the classes, and a mask of the rows that have a target."""
    table, name = reader.table, reader.table.names[indices[0]]
    if len(indices) > 1 and task not in ("auto", "regression"):
        raise ZooError(f"several targets make a regression, but data.task is {task}.")
    if task == "regression" or len(indices) > 1 or (task == "auto" and reader.profile(indices[0]).is_numeric):
        columns = [whole_column(reader, index, Column(name=table.names[index], kind="number")) for index in indices]
        y = np.stack(columns, axis=1, dtype=np.float32, casting="same_kind")
        y[list(reader.skipped)] = np.nan
        present = np.isnan(y).sum(axis=1) == 0
        if task == "regression" or len(indices) > 1 or not numbers_are_classes(y[present, 0]):
            return y, [], present
    y, classes = _classes(reader, indices[0], known)
    if task == "auto" and len(classes) > max(20, np.count_nonzero(y >= 0) / 2):
        raise ZooError(
            f'{table.title}: the target "{name}" has a different value in most rows, like a name or an id. Choose '
            f"one with --target. The columns are: {', '.join(table.names[:50])}."
        )
    return y, classes, y >= 0
