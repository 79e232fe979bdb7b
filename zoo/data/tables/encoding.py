"""From a column's values to the numbers that a model takes, as the card describes."""

import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, zip_longest
from typing import Any

import numpy as np

from zoo.data.labels import ANSWERS
from zoo.data.tables.cells import UNSEEN_EMPTY
from zoo.data.tables.reading import Reader
from zoo.data.tables.table import Table
from zoo.errors import ZooError, listing
from zoo.runs.card import Column, Input

TARGET = "the target"
_PERIODS = {"year": 365.2425, "week": 7.0, "day": 1.0}


type Operation = Callable[..., Any]
_NUMPY: dict[str, Operation] = {
    "Add": np.add, "Equal": np.equal, "Gather": np.take, "IsNaN": np.isnan, "Less": np.less, "Mod": np.fmod,
    "Mul": np.multiply, "Or": np.logical_or, "Sin": np.sin, "Where": np.where,
    "Columns": lambda x, places: x.take(places, axis=1),
    "Concat": lambda *parts: np.concatenate(parts, axis=1),
    "Float": lambda x: x.astype(np.float32),
}  # fmt: skip


def in_numpy(kind: str, *arguments: Any) -> Any:
    return _NUMPY[kind](*arguments)


@dataclass(frozen=True)
class Values:
    """Rows as `Encoding` takes them."""

    numbers: np.ndarray
    codes: np.ndarray

    def take(self, rows: np.ndarray) -> Values:
        return Values(self.numbers[rows], self.codes[rows])


class Encoding:
    """It is written in ONNX's operations, so that the same lines compute in NumPy and write a raw ONNX file."""

    def __init__(self, columns: Iterable[Column]) -> None:
        self.columns = [column for column in columns if column.kind != "ignored"]
        self.numeric = [column for column in self.columns if column.kind != "category"]
        self.categorical = [column for column in self.columns if column.kind == "category"]
        self.numbers = [category_numbers(column) for column in self.categorical]
        # Each part is a list of the inputs that one operation makes: which column each is from, and its constant.
        parts: dict[str, list[tuple[int, Any]]] = {name: [] for name in ("value", "wave", "flag", "one-hot", "effect")}
        layout: list[tuple[str, int]] = []
        self.slices, counts, effects = list[slice](), Counter[bool](), [0.0]
        for column in self.columns:
            start, place = len(layout), counts[column.kind == "category"]
            counts[column.kind == "category"] += 1
            for part, constant in _inputs_of(column, effects):
                layout.append((part, len(parts[part])))
                parts[part].append((place, constant))
            self.slices.append(slice(start, len(layout)))
        starts = dict(zip(parts, accumulate(map(len, parts.values()), initial=0), strict=False))
        self.width, self._order = len(layout), np.array([starts[part] + place for part, place in layout])
        self._parts = {name: tuple(map(np.array, zip(*found, strict=True))) for name, found in parts.items() if found}
        self._fills, self._effects = np.array([column.fill for column in self.numeric]), np.array(effects, np.float32)
        codes = zip_longest(*(column.missing for column in self.numeric), fillvalue=np.nan)
        self._codes = [np.array(row, np.float32) for row in codes]

    def __call__(self, numbers: Any, codes: Any, op: Operation = in_numpy) -> Any:
        """`numbers` is float64 with NaN where empty. `codes` has each category's number, which is below 0 if unseen."""
        found = self._from_numbers(numbers, op) if self.numeric else []
        if "one-hot" in self._parts:
            places, wanted = self._parts["one-hot"]
            found.append(op("Equal", op("Columns", codes, places), wanted))
        if "effect" in self._parts:
            places, starts = self._parts["effect"]
            own = op("Columns", codes, places)
            entries = op("Where", op("Less", own, np.array(0)), np.array(0), op("Add", own, starts))
            found.append(op("Gather", self._effects, entries))
        return op("Columns", op("Concat", *(op("Float", each) for each in found)), self._order)

    def is_empty(self, numbers: Any, op: Operation = in_numpy) -> Any:
        rounded = op("Float", numbers)
        empty = op("IsNaN", rounded)
        for codes in self._codes:
            empty = op("Or", empty, op("Equal", rounded, codes))
        return empty

    def _from_numbers(self, numbers: Any, op: Operation) -> list[Any]:
        empty = self.is_empty(numbers, op)
        found = [op("Where", empty, self._fills, numbers)]
        if "wave" in self._parts:
            places, (periods, phases) = self._parts["wave"][0], self._parts["wave"][1].T
            angles = op("Mul", op("Mod", op("Columns", found[0], places), periods), 2 * np.pi / periods)
            found.append(op("Where", op("Columns", empty, places), np.array(0.0), op("Sin", op("Add", angles, phases))))
        if "flag" in self._parts:
            found.append(op("Columns", empty, self._parts["flag"][0]))
        return found


_encodings: dict[int, Encoding] = {}


def encoding_of(described: Input) -> Encoding:
    """A trained model's. With large categories it takes a while to make, so it lives as long as `described` does."""
    if (key := id(described)) not in _encodings:
        _encodings[key] = Encoding(described.columns)
        weakref.finalize(described, _encodings.pop, key)
    return _encodings[key]


def _inputs_of(column: Column, effects: list[float]) -> Iterator[tuple[str, Any]]:
    """In the model's order. The column's effects are appended to `effects`."""
    if column.kind == "category":
        yield from (("one-hot", number) for number in range(column.one_hot or len(column.categories)))
        for values in zip(*column.effects, strict=True):
            yield "effect", len(effects)
            effects += values
        return
    yield "value", 0
    yield from (("wave", (_PERIODS[cycle], phase)) for cycle in column.cycles for phase in (0, np.pi / 2))
    if column.flag_empty:
        yield "flag", 0


def category_numbers(column: Column) -> dict[str, int]:
    """Each category's number. Where they are a yes and a no, every other way to say those has their numbers too."""
    numbers = {"": UNSEEN_EMPTY} | {name: number for number, name in enumerate(column.categories)}
    answers = [ANSWERS[name] for name in numbers if name in ANSWERS]
    if sorted(answers) != [0, 1] or len(numbers.keys() - {""}) > 3:
        return numbers
    by_answer = {ANSWERS[name]: number for name, number in numbers.items() if name in ANSWERS}
    return {name: by_answer[answer] for name, answer in ANSWERS.items()} | numbers


def used_columns(table: Table, described: Input) -> dict[int, Column]:
    """The columns that a model reads, by their places in a table."""
    places = matched_columns(table, described)
    return {places[column.name]: column for column in described.columns if column.kind != "ignored"}


def matched_columns(table: Table, described: Input) -> dict[str, int]:
    """Where each of the model's columns is in a table: by name or, where either has no header, by position."""
    names = [column.name for column in described.columns]
    if table.has_header and described.has_header:
        found = {name: index for name in names if (index := table.index(name)) is not None}
        if missing := [
            column.name for column in described.columns if column.kind != "ignored" and column.name not in found
        ]:
            raise ZooError(f"{table.title} lacks the column {listing(missing)}. It has: {listing(table.names)}.")
        return found
    inputs = [column.name for column in described.columns if column.reason != TARGET]
    for order in (names, inputs, [column.name for column in described.columns if column.kind != "ignored"]):
        if len(order) == len(table.names):
            return {name: index for index, name in enumerate(order)}
    raise ZooError(
        f"with no header, columns are matched by position, but {table.title} has {len(table.names)} and the model "
        f"takes {len(inputs)}: {listing(inputs)}."
    )


def read_values(reader: Reader, described: Input, encoding: Encoding) -> Iterator[tuple[range, Values]]:
    """A table's rows for a trained model, a chunk at a time."""
    used = used_columns(reader.table, described)
    numeric = {index: reader.settled(index, column) for index, column in used.items() if column.kind != "category"}
    categorical = dict(zip((index for index in used if index not in numeric), encoding.numbers, strict=True))
    for rows in reader.table.chunks(described.shape[0]):
        numbers = np.array([reader.values(index, column, rows) for index, column in numeric.items()])
        codes = np.array([reader.codes(index, rows, known) for index, known in categorical.items()], np.int64)
        yield rows, Values(numbers.reshape(-1, len(rows)).T, codes.reshape(-1, len(rows)).T)
