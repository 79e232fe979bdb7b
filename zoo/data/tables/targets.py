"""A table's target columns as classes or numbers."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from zoo.data.labels import MAX_CLASSES, check_class_count, in_natural_order
from zoo.data.tables.cells import NA_CODE, Cell, label, label_key
from zoo.data.tables.reading import Reader
from zoo.data.tables.table import Table
from zoo.data.targets import TargetColumns
from zoo.errors import ZooError
from zoo.runs.card import Column


def named_targets(table: Table, names: Sequence[str]) -> list[int]:
    """Each name is a column, or several with commas between them."""
    parts = [part for name in names for part in ([name] if table.index(name) is not None else name.split(","))]
    return list(dict.fromkeys(table.find(part.strip(), "target") for part in parts))


def whole_column(reader: Reader, index: int, column: Column) -> np.ndarray:
    column = reader.settled(index, column)
    return np.concatenate([reader.values(index, column, rows) for rows in reader.table.chunks()])


def _classes(reader: Reader, index: int, known: list[str]) -> tuple[np.ndarray, list[str]]:
    """Labels that differ only in letter case are one class, spelled as the model has it or as most rows do."""
    table, spellings = reader.table, Counter[str]()
    numbers = {key: number for number, key in enumerate(["", *reader.first_labels(index, known)])}
    blocks = []
    for rows in table.chunks():
        blocks.append(reader.codes(index, rows, numbers, room=MAX_CLASSES + 2))
        check_class_count(len(numbers) - 1, f'{table.title}: the target "{table.names[index]}"')
        for cell, count in Counter(table.cells(index, rows)).items():
            spellings[label(cell)] += count
    codes = np.concatenate(blocks)
    codes[list(reader.skipped)] = 0
    missing = [label_key(float(code)) for code in reader.missing_of(index)] if reader.profile(index).is_numeric else []
    codes[np.isin(codes, [numbers[key] for key in missing if key in numbers])] = 0
    spelled = {label_key(name): name for name in [*sorted(spellings, key=lambda name: (spellings[name], name)), *known]}
    spelled[NA_CODE] = "NA"
    used = np.bincount(codes, minlength=len(numbers)) > 0
    classes = in_natural_order(spelled[key] for key, number in numbers.items() if key and used[number])
    places = {name: place for place, name in enumerate(classes)}
    return np.array([places.get(spelled[key], -1) if key else -1 for key in numbers], np.int32)[codes], classes


class TableTargets(TargetColumns):
    def __init__(self, reader: Reader, indices: list[int], known: list[str], pictures: int = 0) -> None:
        """`known` are a model's classes, whose spelling wins. `pictures` is how many image files a row lists."""
        self.reader, self.indices, self.known = reader, indices, known
        self.where, self.names = reader.table.title, [reader.table.names[index] for index in indices]
        self.width, self.inputs, self.non_examples = len(indices), max(pictures, 1), reader.skipped
        self.are_numbers = all(reader.profile(index).is_numeric for index in indices)
        are_whole = all(label(cell).isdecimal() for cell in reader.profile(indices[0]).counts)
        is_declared = reader.table.declared.get(indices[0]) == "category"
        self.are_classes = self.width == 1 and (is_declared or (bool(pictures) and are_whole))

    @cached_property
    def numbers(self) -> np.ndarray:
        named = zip(self.indices, self.names, strict=True)
        columns = [whole_column(self.reader, index, Column(name=name, kind="number")) for index, name in named]
        y = np.stack(columns, axis=1, dtype=np.float32, casting="same_kind")
        y[list(self.reader.skipped)] = np.nan
        return y

    @cached_property
    def labels(self) -> tuple[np.ndarray, list[str]]:
        if self.width > 1:
            raise ZooError(f"{self.where}: classes need one target column, but there are {self.width}.")
        return _classes(self.reader, self.indices[0], self.known)

    def texts(self, place: int) -> tuple[np.ndarray, list[str]]:
        table, numbers = self.reader.table, dict[Cell, int]({"": 0})
        cells = (cell for rows in table.chunks() for cell in table.cells(self.indices[place], rows))
        is_example = np.ones(table.count, bool)
        is_example[list(self.non_examples)] = False
        spelled = (cell if keep else "" for cell, keep in zip(cells, is_example, strict=True))
        codes = np.fromiter((numbers.setdefault(cell, len(numbers)) for cell in spelled), np.int32, table.count)
        return codes, list(map(label, numbers))

    def sample(self, place: int) -> list[str]:
        return list(map(label, self.reader.profile(self.indices[place]).counts))

    def refuse_names(self) -> None:
        y, classes = self.labels
        if not self.are_classes and len(classes) > max(20, np.count_nonzero(y >= 0) / 2):
            raise ZooError(
                f'{self.where}: the target "{self.names[0]}" has a different value in most rows, like a name or an '
                f"id. Choose one with --target. The columns are: {', '.join(self.reader.table.names[:50])}."
            )
