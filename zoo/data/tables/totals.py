"""Rows that are no examples: totals, rules, and the header again."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from zoo.data.tables.cells import is_number, name_key, parse_number, tidy
from zoo.data.tables.table import Table

_WORD = r"(?i)total|sum|gesamt|average|mean"
_TOTAL = re.compile(
    r"(?i)(?P<word>(grand |sub-? ?)?(totals?|sum|summe|gesamt|average|mean))"
    r"( \(.*| (of|for|all) .*|:.*)?|.+ (sub)?total:?"
)
_MOST_COLUMNS, _ROWS_TRIED, _TALL = 30, 200, 100_000


def decorations(table: Table) -> dict[int, str]:
    """Rows that have no values in them, and what each is."""
    columns, found = range(min(len(table.names), 3)), {}
    header = "".join(char if char.isalnum() else "." for char in table.names[0])
    for row in table.rows_matching(0, rf"^\s*([-=]{{3,}}|{header})\s*$"):
        cells = [tidy(table.cells(column, range(row, row + 1))[0]) for column in columns]
        if list(map(name_key, cells)) == [name_key(table.names[column]) for column in columns]:
            found[row] = "it repeats the header"
        elif all(re.fullmatch(r"[-=]{3,}", cell) for cell in cells):
            found[row] = "it is a rule, not data"
        elif not found:
            break  # These are values that only look so, and there may be millions.
    return found


def _labelled(table: Table, columns: Iterable[int]) -> dict[str, np.ndarray]:
    """The rows that are called a total or the like, by the word that they use."""
    found = defaultdict(set)
    for column in columns:
        cells = table.rows_matching(column, _WORD)
        matches = {cell: _TOTAL.fullmatch(tidy(cell)) for cell in set(cells.values()) if len(cell) < 80}
        for row, cell in cells.items():
            if match := matches.get(cell):
                found[(match["word"] or "... total").lower()].add(row)
    return {word: np.array(sorted(rows)) for word, rows in found.items()}


def _has_numbers(table: Table, column: int) -> bool:
    some = list(filter(tidy, table.cells(column, table.sample_rows[:40])))
    return 2 * sum(map(is_number, some)) >= len(some)


def labelled_totals(table: Table, columns: Iterable[int]) -> list[int]:
    """The rows that have such a word in one of these columns."""
    return [row for rows in _labelled(table, columns).values() for row in rows.tolist()]


def _readings(table: Table, column: int, rows: range) -> Iterator[np.ndarray]:
    """A column's numbers under each decimal mark that it may have, with 0 for other cells."""
    if not _has_numbers(table, column):
        return
    sample = table.cells(column, table.sample_rows)
    for mark in ".," if table.separator != "," or any("," in str(cell) for cell in sample) else ".":
        blocks = []
        for start in rows[:: 2**17]:
            values, others = table.plain_numbers(column, range(start, min(start + 2**17, rows.stop)), mark)
            values[list(others)] = [parse_number(cell, mark) or 0 for cell in others.values()]
            blocks.append(np.nan_to_num(values))
        yield np.concatenate(blocks)


def _share_that_adds_up(values: np.ndarray, rows: np.ndarray, marked: np.ndarray, by_mean: bool) -> float:
    """A total stands for the rows above it or below it: as far as the next total, the next like it, or the start."""
    own, values = values[rows], values.copy()
    values[marked] = 0
    sums, counts = (np.append(0, np.cumsum(each)) for each in (values, values != 0))
    if by_mean and len(np.unique(values)) <= 3:
        return 0.0
    fits = np.zeros(len(rows), bool)
    for others in (marked, rows, rows[:0]):
        edges = np.concatenate([[0], others, [len(values)]])
        above, below = edges[np.searchsorted(others, rows)], edges[np.searchsorted(others, rows, "right") + 1]
        for start, stop in ((above, rows), (rows, below)):
            count = counts[stop] - counts[start]
            expected = (sums[stop] - sums[start]) / (np.maximum(count, 1) if by_mean else 1)
            fits |= (count > 1) & (own != 0) & (np.abs(expected - own) <= 1e-3 * np.abs(own) + 0.005 * by_mean)
    return float(fits.mean())


def _add_up(table: Table, word: str, rows: np.ndarray, marked: np.ndarray) -> bool:
    """The word may be a category, as "Average" among ratings is. Then its rows have numbers like any others."""
    stop = rows[_ROWS_TRIED] if len(rows) > _ROWS_TRIED else table.count
    return any(
        _share_that_adds_up(values, rows[:_ROWS_TRIED], marked[marked < stop], word in ("average", "mean")) >= 0.6
        for column in range(min(len(table.names), _MOST_COLUMNS))
        for values in _readings(table, column, range(stop))
    )


def _ends_in_sums(table: Table, marked: np.ndarray) -> bool:
    """Whether the last row, which has no label, holds the sums of the columns."""
    columns, last = range(min(len(table.names), _MOST_COLUMNS)), np.array([table.count - 1])

    def least_sum(tail: np.ndarray) -> float:
        """The last rows may cancel each other out, but the sum of very many is far larger than any of them."""
        is_tall = table.count > _TALL and not len(marked)
        return max(0.999 * abs(tail.sum()) / (1 + bool(len(marked))), 2 * np.abs(tail).max() * is_tall)

    def stands_out(column: int) -> bool:
        tails = _readings(table, column, range(max(table.count - _ROWS_TRIED, 0), table.count))
        return any(abs(tail[-1]) >= least_sum(tail[:-1]) > 0 for tail in tails)

    if table.count < 5 or not any(map(stands_out, columns)):
        return False
    sums = []
    for column in columns:
        if readings := [values for values in _readings(table, column, range(table.count)) if values[-1]]:
            sums.append(any(_share_that_adds_up(values, last, np.union1d(marked, last), False) for values in readings))
    return any(sums) and (all(sums) or sum(sums) > 1)


def totals(table: Table) -> dict[int, str]:
    """The rows that sum others up, and why they are taken for that."""
    columns = [n for n in range(min(len(table.names), _MOST_COLUMNS)) if n < 3 or not _has_numbers(table, n)]
    labelled, found = _labelled(table, columns), dict[int, str]()
    marked = np.unique(np.concatenate([np.empty(0, int), *labelled.values()]))
    for word, rows in labelled.items():
        only_at_end = len(rows) == 1 and rows[0] >= table.count - 3
        if only_at_end or word.startswith(("sub", "grand")) or _add_up(table, word, rows, marked):
            found |= dict.fromkeys(rows.tolist(), "it is a total")
    if table.count - 1 not in found and _ends_in_sums(table, np.array(sorted(found), int)):
        found[table.count - 1] = "it is a total: its numbers are the sums of the columns"
    return found
