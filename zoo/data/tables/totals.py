"""Rows that are no examples: totals, rules, and the header again."""

import re

from zoo.data.tables.cells import Cell, name_key, parse_number, tidy
from zoo.data.tables.table import Table

_TOTAL = re.compile(
    r"(?i)(grand |sub-? ?)?(totals?|sum|summe|gesamt|average|mean)( \(.*| (of|for|all) .*)?:?|.+ (sub)?total:?"
)
_MOST_ROWS_SCANNED = 100_000
_MOST_COLUMNS = 30


def _adds_up(columns: list[list[Cell]], start: int, row: int) -> list[bool]:
    """For each column that has a number in this row: is that the sum of the rows from `start` to it?"""
    answers = []
    for cells in columns:
        for mark in ".,":
            if total := parse_number(cells[row], mark):
                above = [parse_number(cell, mark) or 0 for cell in cells[start:row]]
                answers.append(sum(map(bool, above)) > 1 and abs(sum(above) - total) <= 1e-3 * abs(total))
                break
    return answers


def non_examples(table: Table) -> dict[int, str]:
    """Why each such row is left out. In a very long table, only the end is searched."""
    rows = range(table.count if table.count <= _MOST_ROWS_SCANNED else 0) or range(table.count - 5, table.count)
    width = min(len(table.names), _MOST_COLUMNS)
    labels = [table.cells(column, rows) for column in range(min(width, 3))]
    found: dict[int, str] = {}
    marked = set()
    for cells in labels:
        words = {cell for cell in set(cells) if isinstance(cell, str) and cell[-1:] not in "0123456789"}
        totals = {cell for cell in words if len(cell) < 80 and _TOTAL.fullmatch(tidy(cell))}
        marked |= {place for place, cell in enumerate(cells) if cell in totals} if totals else set()
    for place, cell in enumerate(labels[0]):
        if isinstance(cell, str) and cell and (cell == table.names[0] or cell[0] in "-="):
            if all(
                name_key(tidy(cells[place])) == name_key(name) for cells, name in zip(labels, table.names, strict=False)
            ):
                found[rows[place]] = "it repeats the header"
            elif all(re.fullmatch(r"[-=]{3,}", tidy(cells[place])) for cells in labels):
                found[rows[place]] = "it is a rule, not data"
    last = len(rows) - 1
    if len(marked) > 1000 or not (marked or _stands_out(table, width)):
        return found
    columns, start = [table.cells(column, rows) for column in range(width)], 0
    for place in sorted(marked):
        # Among many rows labelled "total", the word may be a category, so there the numbers must add up.
        if (
            (place > last - 3 and len(marked) <= 3)
            or any(_adds_up(columns, start, place))
            or (place == last and rows[place - 1] in found)
        ):
            found[rows[place]] = "it is a total"
        start = place + 1
    sums = _adds_up(columns, 0, last) if last >= 4 and last not in marked else []
    if any(sums) and (all(sums) or sum(sums) > 1):
        found[rows[last]] = "it is a total: its numbers are the sums of the columns"
    return found


def _stands_out(table: Table, width: int) -> bool:
    """A cheap first look: a total with no label is larger than the rows just above it together."""
    tail = range(max(table.count - 4, 0), table.count)
    for column in range(width):
        *above, last = (
            abs(parse_number(cell, ".") or parse_number(cell, ",") or 0) for cell in table.cells(column, tail)
        )
        if last > sum(above) > 0:
            return True
    return False
