"""Rows as a program sends them: dicts under the model's own names. They need none of the care that a file does."""

import math
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np

from zoo.data.tables.cells import LARGEST, category_number, name_key, parse_date
from zoo.data.tables.encoding import Values, encoding_of
from zoo.data.tables.from_python import as_cell
from zoo.inference.preparing import Batch
from zoo.runs.card import Column, Input

_PLAIN = (str, float, int, bool, type(None))


class _NotPlain(Exception):
    pass


def _number(value: Any, column: Column) -> float:
    if value is None:
        return math.nan
    if column.kind == "date" and isinstance(value, str):
        if (days := parse_date(value, True)) is not None and days == parse_date(value, False):
            return days
    elif column.kind == "number" and (type(value) is int or isinstance(value, float)) and not abs(value) > LARGEST:
        return value
    raise _NotPlain


class PlainRows:
    def __init__(self, described: Input) -> None:
        self.encoding = encoding_of(described)
        self._codes = [lru_cache(1024, typed=True)(partial(self._code, known)) for known in self.encoding.numbers]
        self._keys = lru_cache(16)(self._matched)

    def _matched(self, keys: tuple[str, ...]) -> tuple[list[tuple[str, Column]], list[tuple[str, Any]]]:
        """The caller's key for each column of numbers, and for each of categories."""
        own = {name_key(str(key)): key for key in reversed(keys)}
        categorical = zip(self.encoding.categorical, self._codes, strict=True)
        return (
            [(own[name_key(column.name)], column) for column in self.encoding.numeric],
            [(own[name_key(column.name)], code) for column, code in categorical],
        )

    @staticmethod
    def _code(known: dict[str, int], value: Any) -> int:
        if not isinstance(value, _PLAIN):
            raise _NotPlain
        return category_number(as_cell(value), known)

    def batch(self, inputs: Any) -> Batch | None:
        """None if anything in them needs a closer look. The table reader then gives that, or the error."""
        rows = [inputs] if isinstance(inputs, Mapping) else inputs
        if not (isinstance(rows, list) and rows and all(type(row) is dict for row in rows)):
            return None
        try:
            numeric, categorical = self._keys(tuple(rows[0]))
            numbers = [[_number(row[key], column) for key, column in numeric] for row in rows]
            codes = [[code(row[key]) for key, code in categorical] for row in rows]
        except _NotPlain, KeyError, TypeError:
            return None
        values = Values(np.array(numbers, np.float64), np.array(codes, np.int64))
        return Batch([str(row + 1) for row in range(len(rows))], self.encoding(values.numbers, values.codes), values)
