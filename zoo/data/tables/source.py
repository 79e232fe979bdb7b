"""A table as a data source."""

import hashlib
import zlib
from functools import partial

import numpy as np

from zoo._utils.files import sha256
from zoo.config.data import Data
from zoo.data.examples import Encoded, Examples, Source
from zoo.data.identities import blocks_of
from zoo.data.request import Request
from zoo.data.scaling import standardizing
from zoo.data.tables import features
from zoo.data.tables.cells import label, tidy
from zoo.data.tables.columns import ID, choose_columns
from zoo.data.tables.encoding import matched_columns, used_columns
from zoo.data.tables.kinds import names_an_entity
from zoo.data.tables.opening import table_files
from zoo.data.tables.reading import Reader
from zoo.data.tables.table import Table
from zoo.data.tables.targets import TableTargets, named_targets, whole_column
from zoo.data.tables.totals import decorations, totals
from zoo.errors import ZooError, listing
from zoo.runs.card import Column, Input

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
    return named_targets(table, settings.target)


def _groups(reader: Reader, columns: list[Column], settings: Data, notes: list[str]) -> np.ndarray | None:
    """By the recipe's column, or else by an id that repeats. A row with no id is a group of its own."""
    table = reader.table
    if settings.time or settings.group == "rows":
        return None
    ids = [index for index, column in enumerate(columns) if column.reason == ID]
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


def _weights(reader: Reader, name: str, kept: np.ndarray) -> np.ndarray:
    weights = whole_column(reader, reader.table.find(name, "weight"), Column(name=name, kind="number"))
    if (wrong := ~(weights >= 0) & kept).any():
        raise ZooError(f'{reader.table.place(int(wrong.argmax()))}: the weight "{name}" is empty or below zero.')
    if not weights[kept].any():
        raise ZooError(f'{reader.table.title}: the weight "{name}" is zero in every row.')
    return (weights[kept] / weights[kept].mean()).astype(np.float32)


def _dates(parsed: features.Parsed) -> tuple[str, np.ndarray] | None:
    """The first column of dates that is filled in nearly every row. The other rows count as the earliest."""
    for place in (place for place, column in enumerate(parsed.columns) if column.kind == "date"):
        days = np.concatenate([block[:, place].copy() for block in blocks_of(parsed.values)])
        if np.isnan(days).mean() < 0.1 and len(np.unique(days)) >= 10:
            return parsed.columns[place].name, np.nan_to_num(days, nan=np.nanmin(days))
    return None


def _on_missing_codes(columns: list[Column], settings: Data) -> list[str]:
    codes = sorted({code for column in columns for code in column.missing})
    return [
        f"{code:g} is taken for an empty cell in {listing(each.name for each in columns if code in each.missing)}."
        + ' If it is a real value: --set "data.missing=[]".' * (settings.missing == "auto")
        for code in codes
    ]


def _fingerprint(table: Table) -> str:
    if files := table_files(table.title) if table.title != "the rows" else []:
        return hashlib.sha256("".join(map(sha256, files)).encode()).hexdigest()
    cells = [table.cells(index, range(table.count)) for index in range(len(table.names))]
    return hashlib.sha256(repr(cells).encode()).hexdigest()


def _row_names(table: Table, id_place: int | None, kept: np.ndarray) -> list[str]:
    if table.count > _MOST_NAMED_ROWS:
        return []
    rows = range(table.count)
    cells = [f"row {row + 1}" for row in rows] if id_place is None else table.cells(id_place, rows)
    return [tidy(cell) for cell, keep in zip(cells, kept, strict=True) if keep]


def _used(table: Table, columns: list[Column]) -> dict[int, Column]:
    if not (used := {index: column for index, column in enumerate(columns) if column.kind != "ignored"}):
        reasons = listing(f"{column.name} is {column.reason}" for column in columns)
        raise ZooError(f"{table.title} has no column to learn from: {reasons}.")
    return used


def _described(table: Table, columns: list[Column], id_place: int | None, settings: Data) -> Input:
    """All that is known before the split."""
    return Input(
        kind="table",
        shape=(),
        columns=columns,
        id_column=None if id_place is None else columns[id_place].name,
        has_header=table.has_header,
        header=settings.header,
        decimal=settings.decimal,
        sheet=settings.sheet,
    )


def _learned(
    parsed: features.Parsed,
    described: Input,
    y: np.ndarray,
    copies: np.ndarray | None,
    settings: Data,
    train_rows: np.ndarray,
) -> Encoded:
    used, own = features.with_effects(
        parsed, features.learn(parsed, train_rows, settings.most_one_hot), train_rows, y, copies
    )
    x, learned = features.encode(parsed, used, train_rows, own), {column.name: column for column in used}
    columns = [learned.get(column.name, column) for column in described.columns]
    notes = [
        f'The column "{name}" alone all but gives the target away. If it is not known at the time of '
        f'prediction, leave it out: --set "data.exclude={name}".'
        for name in features.giveaways(parsed, train_rows, y)
    ]
    scaling = standardizing(Examples(x, train_rows, train_rows)) if settings.standardize else (1.0, 0.0)
    return Encoded(
        x, described.model_copy(update={"shape": x.shape[1:], "columns": columns}), *scaling, notes=tuple(notes)
    )


def read_table_source(table: Table, request: Request) -> Source:
    settings, like = request.settings, request.like
    if like and like.input.kind != "table":
        raise ZooError(f"the model was not trained on a table, but {table.title} is one.")
    skipped, places = decorations(table) | totals(table), target_columns(table, request)
    reader = (
        Reader(table, skipped, like=like.input)
        if like
        else Reader(table, skipped, settings.decimal, missing=settings.missing)
    )
    targets = request.read_targets(TableTargets(reader, places, like.classes if like else []))
    if not (kept := targets.present).any():
        raise ZooError(f'{table.title}: the target "{table.names[places[0]]}" is empty in every row.')
    dropped = np.flatnonzero(~kept).tolist()
    reader.skipped.update(dropped)
    fingerprint, notes = _fingerprint(table), list[str]()
    is_split = not like or fingerprint == like.data.fingerprint
    columns = choose_columns(reader, settings, places, targets) if is_split else []
    targets = targets.take(kept)
    groups = _groups(reader, columns, settings, notes) if is_split else None
    ids = [index for index, column in enumerate(columns) if column.reason == ID]
    id_place = max(ids, key=lambda index: len(reader.profile(index).counts), default=None)
    parsed = features.parse(reader, used_columns(table, like.input) if like else _used(table, columns), kept)
    identities, copies = features.identify(parsed, targets.y)
    described = like.input if like else _described(table, columns, id_place, settings)

    notes += [] if like else _on_missing_codes([*parsed.columns, *columns], settings)

    def as_before(train_rows: np.ndarray) -> Encoded:
        return Encoded(features.encode(parsed, parsed.columns, train_rows, {}), described)

    return Source(
        name=table.title,
        targets=targets,
        encode=as_before if like else partial(_learned, parsed, described, targets.y, copies, settings),
        identities=identities,
        copies=copies,
        fingerprint=fingerprint,
        groups=None if groups is None else groups[kept],
        times=_times(reader, columns, settings.time, kept) if settings.time and is_split else None,
        weights=_weights(reader, settings.weight, kept) if settings.weight and not like else None,
        dates=_dates(parsed),
        names=_row_names(table, id_place, kept),
        notes=notes,
        left_out=[(f"{table.title}, data row {row + 1}", skipped.get(row, "it has no target")) for row in dropped],
    )
