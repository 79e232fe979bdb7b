"""Which of a table's columns a model reads, and as what."""

import numpy as np

from zoo.config.data import Data
from zoo.data.tables.cells import label
from zoo.data.tables.encoding import TARGET
from zoo.data.tables.reading import Reader
from zoo.data.tables.table import Table
from zoo.data.targets import Targets
from zoo.runs.card import Column

ID = "an id"
_REASONS = {"id": ID, "text": "free text, or too many different values", "empty": "empty", "list": "lists"}
_MOST_ROWS_LOOKED_AT = 300_000


def _first_filled(table: Table, index: int) -> list[str | float]:
    """Cells of a column that is filled so seldom that the sample missed them."""
    found = ([cell for cell in table.cells(index, rows) if cell != "" and label(cell)] for rows in table.chunks())
    return next(filter(None, found), [])[:2000]


def _kind(reader: Reader, index: int) -> str:
    declared = reader.table.declared.get(index)
    kind = declared if declared == "list" else reader.profile(index).kind()
    if kind == "empty" and (late := _first_filled(reader.table, index)):
        reader.reprofile(index, late)
        kind = reader.profile(index).kind()
    return "category" if declared == "category" and kind in ("number", "date") else kind


def _is_large_category(reader: Reader, index: int, targets: Targets) -> bool:
    """Its values come again and again, and it is no id of a person or thing whose rows all have one target."""
    if reader.profile(index).is_named_as_id:
        return False
    rows = range(min(reader.table.count, _MOST_ROWS_LOOKED_AT))
    kept = targets.present[: len(rows)]
    cells = np.array([hash(cell) for cell in reader.table.cells(index, rows)])[kept]
    _, first, codes = np.unique(cells, return_index=True, return_inverse=True)
    if len(first) > len(cells) / 2:
        return False
    y = targets.y[: len(rows)][kept].reshape(len(cells), -1)
    agreeing = (np.sum((y == y[first[codes]]).all(axis=1)) - len(first)) / (len(cells) - len(first))
    by_chance = np.mean((y == np.roll(y, len(y) // 2, axis=0)).all(axis=1))
    return bool(1 - agreeing > 0.05 * (1 - by_chance))


def choose_columns(reader: Reader, settings: Data, places: list[int], targets: Targets) -> list[Column]:
    """`places` are the targets'."""
    table = reader.table
    reasons = {table.find(name, "excluded"): "excluded by the recipe" for name in settings.exclude}
    if settings.group and settings.group != "rows":
        reasons[table.find(settings.group, "group")] = ID
    if settings.weight:
        reasons[table.find(settings.weight, "weight")] = "the rows' weights"
    reasons |= dict.fromkeys(places, TARGET)
    stated = {table.find(name, "data.types"): kind for name, kind in settings.types.items()}
    undecided = sorted(set(range(len(table.names))) - {*reasons, *stated})
    kinds = {index: _kind(reader, index) for index in undecided}
    for index in (index for index, kind in kinds.items() if kind in ("id", "text") and settings.most_one_hot):
        kinds[index] = "category" if _is_large_category(reader, index, targets) else kinds[index]
    counters = [index for index, kind in kinds.items() if kind == "number" and reader.profile(index).counts_rows]
    if sum(kind not in _REASONS for kind in (kinds | stated).values()) > len(
        counters
    ):  # Or else it is the x of a line.
        kinds |= dict.fromkeys(counters, "id")

    columns, kinds = [], kinds | stated
    for index, name in enumerate(table.names):
        kind = "" if index in reasons else kinds[index]
        if reason := reasons.get(index) or _REASONS.get(kind):
            is_numeric_target = index in places and reader.profile(index).is_numeric
            missing = reader.missing_of(index) if is_numeric_target else []
            columns.append(Column(name=name, kind="ignored", reason=reason, missing=missing))
        else:
            day_first = {"date_day_first": True, "date_month_first": False}.get(kind)
            columns.append(Column(name=name, kind=kind.partition("_")[0], day_first=day_first))  # type: ignore[arg-type]
    return columns
