"""Reading a column's cells as numbers. What could be read two ways is settled once per column, or refused."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property

import numpy as np

from zoo.data.labels import ANSWERS
from zoo.data.tables.cells import (
    LARGEST,
    NA_CODE,
    UNSEEN,
    Cell,
    category_key,
    is_empty,
    label_key,
    name_key,
    parse_date,
    parse_number,
    parse_serial,
    tidy,
)
from zoo.data.tables.kinds import Profile
from zoo.data.tables.missing import missing_codes
from zoo.data.tables.table import Table
from zoo.errors import ZooError
from zoo.runs.card import Column, Input


def _evidence(
    cells: Iterable[Cell], readings: dict[object, Callable[[Cell], float | None]]
) -> tuple[list[object], str | None]:
    """The readings that some cell demands, the most demanded first, and a cell that they read differently."""
    votes, unclear = dict.fromkeys(readings, 0), None
    for cell in cells:
        values = {key: value for key, read in readings.items() if (value := read(cell)) is not None}
        if len(values) == 1:
            votes[next(iter(values))] += 1
        elif len(set(values.values())) > 1:
            unclear = unclear or tidy(cell)
    return sorted(filter(votes.get, votes), key=lambda key: -votes[key]), unclear


class Reader:
    """Reads one table. The rows in `skipped` are never complained of."""

    def __init__(
        self,
        table: Table,
        skipped: Collection[int] = (),
        decimal: str | None = None,
        like: Input | None = None,
        missing: str | Sequence[float] = (),
    ) -> None:
        """`decimal` and `missing` are as a recipe states them. `like` is what a trained model's own table was."""
        self.table, self.skipped, self.decimal, self.like = table, set(skipped), decimal, like
        self.missing, self.spellings = missing, defaultdict[int, set[str]](set)
        self._profiles: dict[int, Profile] = {}
        self._marks: dict[int, tuple[list[object], str | None]] = {}

    def profile(self, index: int) -> Profile:
        if index not in self._profiles:
            rows = self.table.sample_rows
            cells = [
                cell for row, cell in zip(rows, self.table.cells(index, rows), strict=True) if row not in self.skipped
            ]
            self._profiles[index] = Profile(self.table.names[index], cells, self.table.count)
        return self._profiles[index]

    def reprofile(self, index: int, cells: list[Cell]) -> None:
        self._profiles[index] = Profile(self.table.names[index], cells)

    def _marks_of(self, index: int) -> tuple[list[object], str | None]:
        if index not in self._marks:
            profile = self.profile(index)
            marked = [cell for cell in profile.counts if isinstance(cell, str) and ("," in cell or "." in cell)]
            readings = {mark: lambda cell, mark=mark: parse_number(cell, mark, profile.unit) for mark in ".,"}
            self._marks[index] = _evidence(marked[:300], readings)  # type: ignore[arg-type]
        return self._marks[index]

    @cached_property
    def _marks_of_file(self) -> set[object]:
        numeric = [index for index in range(min(len(self.table.names), 100)) if self.profile(index).is_numeric]
        return {marks[0] for index in numeric if (marks := self._marks_of(index)[0])}

    def _mark_in_training(self, known: str | None) -> str | None:
        if not self.like:
            return None
        return known or ("," if any(column.decimal == "," for column in self.like.columns) else ".")

    def decimal_of(self, index: int, known: str | None = None) -> str:
        """By the column's own cells, or else the file's other columns, or else as it was `known` in training."""
        if self.table.declared.get(index) == "number":
            return "."
        (marks, unclear), separator = self._marks_of(index), self.table.separator
        if self.decimal or marks:
            return self.decimal or str(marks[0])
        if (unclear or separator != ",") and len(self._marks_of_file) == 1:
            return str(next(iter(self._marks_of_file)))
        if self.like and self.like.decimal:
            return self.like.decimal
        if not unclear or (separator == "," and len(self.table.names) > 1):
            return "."
        if mark := self._mark_in_training(known):
            return mark
        if separator in ("", ",") or ("." in unclear and separator != ";"):
            return "."
        raise ZooError(
            f'{self.table.title}, column "{self.table.names[index]}": the mark in "{unclear}" could be a decimal '
            "mark or stand between thousands. Say which is the decimal mark: --set data.decimal=, or data.decimal=."
        )

    def day_first_of(self, index: int, known: bool | None = None) -> bool | None:
        """None if the order of day and month never matters in this column."""
        if known is not None:
            return known
        readings = {order: lambda cell, order=order: parse_date(cell, order) for order in (True, False)}
        unclear = None
        for rows in self.table.chunks():
            orders, found = _evidence(dict.fromkeys(self.table.cells(index, rows)), readings)  # type: ignore[arg-type]
            if orders or not (unclear := unclear or found):
                return bool(orders[0]) if orders else None
        name = self.table.names[index]
        raise ZooError(
            f'{self.table.title}, column "{name}": "{unclear}" could have its day or its month first. Write the '
            f'dates as 2024-12-31, or train with --set "data.types.{name}=date_day_first" (or date_month_first).'
        )

    def values(self, index: int, column: Column, rows: range) -> np.ndarray:
        """A number or date column as float64, with NaN for empty cells."""
        if column.kind == "date":
            values, others = np.empty(len(rows)), dict(enumerate(self.table.cells(index, rows)))
            parsed = {cell: parse_date(cell, bool(column.day_first)) for cell in set(others.values())}
            parsed |= {cell: parse_serial(cell) for cell, days in parsed.items() if days is None}
        else:
            mark, unit = column.decimal or ".", self.profile(index).unit
            values, others = self.table.plain_numbers(index, rows, mark)
            parsed = {cell: parse_number(cell, mark, unit) for cell in set(others.values())}
            if column.span == (0, 1):
                parsed |= {cell: ANSWERS[key] for cell in parsed if (key := label_key(cell)) in ANSWERS}
        odd = {cell for cell, value in parsed.items() if value is None and not is_empty(cell)}
        for place, cell in others.items() if odd else ():
            if cell in odd and rows[place] not in self.skipped:
                raise self._odd_cell(
                    rows[place], column, cell, len(rows) - sum(each in odd for each in others.values()), len(rows)
                )
        values[list(others)] = np.array([parsed[cell] for cell in others.values()], float)
        if (huge := np.abs(values) > LARGEST).any():
            raise ZooError(
                f'{self.table.place(rows[int(huge.argmax())])}, column "{column.name}": the number is too large.'
            )
        values[np.isin(values.astype(np.float32), np.array(column.missing, np.float32))] = np.nan
        return values

    def _odd_cell(self, row: int, column: Column, cell: Cell, fitting: int, total: int) -> ZooError:
        order = {True: " with the day first", False: " with the month first", None: ""}[column.day_first]
        others = f", but {fitting:,} of {total:,} cells are" if fitting else ""
        return ZooError(
            f'{self.table.place(row)}, column "{column.name}": "{tidy(cell)[:40]}" is not a {column.kind}'
            f'{order}{others}. Correct or empty it, or train with --set "data.types.{column.name}=category".'
        )

    def codes(self, index: int, rows: range, numbers: dict[str, int], room: int = 0) -> np.ndarray:
        """Each cell's number in `numbers`, by its label's key. New labels join until there are `room`."""
        cells, known = self.table.cells(index, rows), {}
        for cell in dict.fromkeys(cells):
            key = category_key(cell, numbers)
            known[cell] = numbers.setdefault(key, len(numbers)) if len(numbers) < room else numbers.get(key, UNSEEN)
        if room and len(self.spellings[index]) < room:
            self.spellings[index].update(cell for cell in known if isinstance(cell, str))
        return np.fromiter(map(known.__getitem__, cells), np.int32, len(cells))

    def values_or_codes(
        self, index: int, column: Column, rows: range, numbers: dict[str, int], room: int = 0
    ) -> np.ndarray:
        return self.codes(index, rows, numbers, room) if column.kind == "category" else self.values(index, column, rows)

    def first_labels(self, index: int, known: Collection[str] = ()) -> dict[str, int]:
        """What `numbers` starts as for `codes`. `known` are a trained model's labels of this column."""
        has_code = NA_CODE in map(str.lower, known) if known else self.profile(index).has_na_code
        return {NA_CODE: 0} if has_code else {}

    def missing_of(self, index: int) -> list[float]:
        """The numbers that stand for an empty cell in a column of numbers."""
        if self.like:
            key = name_key(self.table.names[index])
            return next((column.missing for column in self.like.columns if name_key(column.name) == key), [])
        if not isinstance(self.missing, str):
            return list(self.missing)
        profile = self.profile(index)
        numbers = profile.numbers(self.decimal_of(index))
        return missing_codes(np.repeat(numbers, list(profile.counts.values())))

    def settled(self, index: int, column: Column) -> Column:
        """The column with its decimal mark or date order as this table has it."""
        if column.kind == "number":
            unit = self.profile(index).unit
            if unit and column.unit and unit.casefold() != column.unit.casefold():
                raise ZooError(
                    f'{self.table.title}, column "{column.name}": it is in {unit}, but the model takes {column.unit}.'
                )
            mark = self.decimal_of(index, column.decimal)
            missing = column.missing if self.like and column.span else self.missing_of(index)
            return column.model_copy(update={"decimal": mark, "unit": unit or None, "missing": missing})
        if column.kind == "date":
            return column.model_copy(update={"day_first": self.day_first_of(index, column.day_first)})
        return column
