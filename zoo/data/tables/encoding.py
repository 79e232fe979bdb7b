"""From a column's values to the numbers that a model takes, as the card describes."""

from collections.abc import Iterator

import numpy as np

from zoo.data.labels import ANSWERS
from zoo.data.tables.reading import Reader
from zoo.data.tables.table import Table
from zoo.errors import ZooError, listing
from zoo.runs.card import Column, Input

TARGET = "the target"
_PERIODS = {"year": 365.2425, "week": 7.0, "day": 1.0}


def encoded(values: np.ndarray, column: Column) -> np.ndarray:
    """A category's values are its numbers, or -1 for one that training never saw, which becomes all zeros."""
    if column.kind == "category":
        return values[:, None] == np.arange(len(column.categories))
    empty = np.isnan(values)
    parts = [np.where(empty, column.fill, values)]
    for cycle in column.cycles:
        angle = 2 * np.pi / _PERIODS[cycle] * parts[0]
        parts += [np.sin(angle) * ~empty, np.cos(angle) * ~empty]
    return np.stack(parts + [empty] * column.flag_empty, axis=1)


def category_numbers(column: Column) -> dict[str, int]:
    """Each category's number. Where they are a yes and a no, every other way to say those has their numbers too."""
    numbers = {name: number for number, name in enumerate(column.categories)}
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


def encode_table(reader: Reader, described: Input) -> Iterator[tuple[range, np.ndarray]]:
    """A table's rows as a trained model takes them, a chunk at a time."""
    used = {index: reader.settled(index, column) for index, column in used_columns(reader.table, described).items()}
    numbers = {index: category_numbers(column) for index, column in used.items() if column.kind == "category"}
    for rows in reader.table.chunks(described.shape[0]):
        blocks = [
            encoded(reader.values_or_codes(index, column, rows, numbers.get(index, {})), column)
            for index, column in used.items()
        ]
        yield rows, np.hstack(blocks, dtype=np.float32, casting="unsafe")
