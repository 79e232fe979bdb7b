"""A table as a data source."""

import hashlib
import zlib

import numpy as np

from zoo.data import table_features as features
from zoo.data.disk import spooled
from zoo.data.examples import Encoded, Examples, Source
from zoo.data.request import Request
from zoo.data.scaling import standardizing
from zoo.data.table_targets import read_targets, whole_column
from zoo.errors import ZooError, listing
from zoo.files import sha256
from zoo.recipe.data import Data
from zoo.runs.card import Column, Input
from zoo.tables.cells import label, tidy
from zoo.tables.encoding import TARGET, encode_table, matched_columns
from zoo.tables.kinds import names_an_entity
from zoo.tables.opening import table_files
from zoo.tables.reading import Reader
from zoo.tables.table import Table
from zoo.tables.totals import non_examples

_REASONS = {"id": "an id", "text": "free text, or too many different values", "empty": "empty"}
_MOST_NAMED_ROWS = 200_000


def target_columns(table: Table, request: Request) -> list[int]:
    settings, like = request.settings, request.like
    if like and not (settings.target and table.has_header):
        places = matched_columns(table, like.input)
        if missing := [name for name in like.targets if name not in places]:
            raise ZooError(f"{table.title} lacks the target {listing(missing)}. It has: {listing(table.names)}.")
        return [places[name] for name in like.targets]
    if not settings.target:
        # A separator at the end of each line leaves a last column with nothing in it.
        filled = (
            index
            for index in reversed(range(len(table.names)))
            if any(map(tidy, table.cells(index, table.sample_rows)))
        )
        return [next(filled, len(table.names) - 1)]
    names = [
        part for name in settings.target for part in ([name] if table.index(name) is not None else name.split(","))
    ]
    return list(dict.fromkeys(table.find(name.strip(), "target") for name in names))


def _columns(reader: Reader, settings: Data, targets: list[int]) -> list[Column]:
    table = reader.table
    reasons = {table.find(name, "excluded"): "excluded by the recipe" for name in settings.exclude}
    if settings.group and settings.group != "rows":
        reasons[table.find(settings.group, "group")] = _REASONS["id"]
    reasons |= dict.fromkeys(targets, TARGET)
    stated = {table.find(name, "data.types"): kind for name, kind in settings.types.items()}
    columns = []
    for index, name in enumerate(table.names):
        kind = "" if index in reasons else stated.get(index) or reader.profile(index).kind()
        if kind == "empty" and (late := _first_filled(table, index)):
            reader.reprofile(index, late)
            kind = reader.profile(index).kind()
        if reason := reasons.get(index) or _REASONS.get(kind):
            columns.append(Column(name=name, kind="ignored", reason=reason))
        else:
            day_first = {"date_day_first": True, "date_month_first": False}.get(kind)
            columns.append(Column(name=name, kind=kind.partition("_")[0], day_first=day_first))  # type: ignore[arg-type]
    return columns


def _first_filled(table: Table, index: int) -> list[str | float]:
    """Cells of a column that is filled so seldom that the sample missed them."""
    found = ([cell for cell in table.cells(index, rows) if cell != "" and label(cell)] for rows in table.chunks())
    return next(filter(None, found), [])[:2000]


def _groups(reader: Reader, columns: list[Column], settings: Data, notes: list[str]) -> np.ndarray | None:
    """By the recipe's column, or else by an id that repeats. A row with no id is a group of its own."""
    table = reader.table
    if settings.time or settings.group == "rows":
        return None
    ids = [index for index, column in enumerate(columns) if column.reason == _REASONS["id"]]
    ids.sort(key=lambda index: (not names_an_entity(table.names[index]), len(reader.profile(index).counts)))
    for index in [table.find(settings.group, "group")] if settings.group else ids[:3]:
        groups = np.empty(table.count, np.int64)
        for rows in table.chunks():
            keys = (label(cell).casefold().encode() for cell in table.cells(index, rows))
            groups[rows.start : rows.stop] = [
                zlib.crc32(key) << 31 ^ zlib.adler32(key) if key else -1 - row
                for key, row in zip(keys, rows, strict=True)
            ]
        if (distinct := len(np.unique(groups))) < table.count:
            notes.append(
                f'"{table.names[index]}" repeats ({distinct:,} values in {table.count:,} rows), '
                "so each value stays on one side of the splits."
            )
            return groups
    return None


def _times(reader: Reader, columns: list[Column], name: str, kept: np.ndarray) -> np.ndarray:
    index = reader.table.find(name, "time")
    kind = "number" if reader.profile(index).is_numeric else "date"
    times = whole_column(reader, index, Column(name=name, kind=kind, day_first=columns[index].day_first))  # type: ignore[arg-type]
    if (empty := np.isnan(times) & kept).any():
        raise ZooError(f'{reader.table.place(int(empty.argmax()))}: the time column "{name}" is empty.')
    return times[kept]


def read_table_source(table: Table, request: Request) -> Source:
    settings, like = request.settings, request.like
    if like and like.input.kind != "table":
        raise ZooError(f"the model was not trained on a table, but {table.title} is one.")
    skipped, targets = non_examples(table), target_columns(table, request)
    reader = Reader(table, skipped, None if like else settings.decimal)
    y, classes, kept = read_targets(reader, targets, request.task, like.classes if like else [])
    if not kept.any():
        raise ZooError(f'{table.title}: the target "{table.names[targets[0]]}" is empty in every row.')
    dropped = np.flatnonzero(~kept).tolist()
    reader.skipped.update(dropped)
    files = table_files(table.title) if table.title != "the rows" else []
    content = (
        "".join(map(sha256, files)).encode()
        if files
        else repr([table.cells(i, range(table.count)) for i in range(len(table.names))]).encode()
    )
    source = Source(table.title, y[kept], classes, lambda _: result, hashlib.sha256(content).hexdigest())
    source.targets = like.targets if like else [table.names[index] for index in targets]
    source.left_out = [(f"{table.title}, data row {row + 1}", skipped.get(row, "it has no target")) for row in dropped]
    if like and source.fingerprint != like.data.get("fingerprint"):
        columns = []
    else:
        columns = _columns(reader, settings, targets)
        groups = _groups(reader, columns, settings, source.notes)
        source.groups = None if groups is None else groups[kept]
        source.times = _times(reader, columns, settings.time, kept) if settings.time else None
    if like:
        blocks = (x[kept[rows.start : rows.stop]] for rows, x in encode_table(reader, like.input))
        result = Encoded(spooled(blocks, like.input.shape, np.float32), like.input)
    else:
        _prepare_learning(source, reader, columns, kept, settings)
    return source


def _prepare_learning(source: Source, reader: Reader, columns: list[Column], kept: np.ndarray, settings: Data) -> None:
    """Parse every row now, so that the table can be closed. What is learned waits for the split."""
    table = reader.table
    used = {index: column for index, column in enumerate(columns) if column.kind != "ignored"}
    if not used:
        reasons = listing(f"{column.name} is {column.reason}" for column in columns)
        raise ZooError(f"{table.title} has no column to learn from: {reasons}.")
    parsed, has_header, y = features.parse(reader, used, kept), table.has_header, source.y
    ids = [index for index, column in enumerate(columns) if column.reason == _REASONS["id"]]
    id_place = max(ids, key=lambda index: len(reader.profile(index).counts), default=None)
    if table.count <= _MOST_NAMED_ROWS:
        cells = (
            [f"row {n + 1}" for n in range(table.count)]
            if id_place is None
            else table.cells(id_place, range(table.count))
        )
        source.names = [tidy(cell) for cell, keep in zip(cells, kept, strict=True) if keep]

    def encode(train_rows: np.ndarray) -> Encoded:
        learned = features.learn(parsed, train_rows)
        x = features.encode(parsed, learned)
        described = Input(
            kind="table",
            shape=x.shape[1:],
            columns=list((dict(enumerate(columns)) | dict(zip(used, learned, strict=True))).values()),
            id_column=None if id_place is None else columns[id_place].name,
            has_header=has_header,
        )
        notes = [
            f'The column "{name}" alone all but gives the target away. If it is not known at the time of '
            f'prediction, leave it out: --set "data.exclude={name}".'
            for name in features.giveaways(parsed, train_rows, y)
        ]
        scaling = standardizing(Examples(x, train_rows, train_rows)) if settings.standardize else (1.0, 0.0)
        return Encoded(x, described, *scaling, notes=tuple(notes))

    source.encode = encode
