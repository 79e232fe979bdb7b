"""Learning, from the training rows alone, how a table's columns become a model's inputs."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.data.disk import READ_BYTES, Rows, spooled
from zoo.data.identities import Identities, blocks_of, identify_rows, row_keys
from zoo.data.labels import ANSWERS
from zoo.data.tables import effects
from zoo.data.tables.cells import UNSEEN, label_key, name_key
from zoo.data.tables.encoding import Encoding, category_numbers
from zoo.data.tables.reading import Reader
from zoo.errors import ZooError
from zoo.runs.card import Column

MAX_INPUTS = 20_000
_MOST_LABELS = 100_000
_MEDIAN_ROWS = 50_000
_GIVES_AWAY = 0.95
_SEED = (0, 30)
"""Not a plain 0, from which a made-up table's own columns may have been drawn."""


@dataclass(frozen=True)
class Parsed:
    """The used columns of all rows: numbers and days, with NaN where empty, and a number for each label."""

    values: Rows
    columns: list[Column]
    labels: list[dict[str, int]]
    spellings: list[set[str]]

    def blocks(self, rows: np.ndarray, width: int) -> Iterator[np.ndarray]:
        size = max(1, READ_BYTES // (4 * width))
        return (self.values[rows[start : start + size]] for start in range(0, len(rows), size))


def parse(reader: Reader, used: dict[int, Column], kept: np.ndarray) -> Parsed:
    columns = {index: reader.settled(index, column) for index, column in used.items()}
    labels = {
        index: reader.first_labels(index, column.categories) if column.kind == "category" else {}
        for index, column in used.items()
    }

    def block(rows: range) -> np.ndarray:
        values = np.empty((len(used), len(rows)), np.float32)
        for place, (index, column) in enumerate(columns.items()):
            values[place] = reader.values_or_codes(index, column, rows, labels[index], _MOST_LABELS)
        return values.T[kept[rows.start : rows.stop]]

    values = spooled(map(block, reader.table.chunks(len(used))), (len(used),), np.float32)
    return Parsed(values, list(columns.values()), list(labels.values()), [reader.spellings[index] for index in used])


def _categories(counts: dict[str, int], most: int) -> list[str]:
    """A category needs two training rows, and the commonest win. Several spellings of yes, or of no, are one."""
    common = sorted(
        (name for name in counts if counts[name] >= min(2, max(counts.values()))),
        key=lambda name: (-counts[name], name),
    )
    if all(name in ANSWERS for name in common if name) and any(len(name) > 1 for name in common):
        common = list({ANSWERS.get(name): name for name in reversed(common)}.values())
    return sorted(common[:most])


def _learned_category(parsed: Parsed, place: int, counts: np.ndarray, most: int, most_one_hot: int | None) -> Column:
    seen = {name: counts[number + 1] for name, number in parsed.labels[place].items()}
    found: dict[str, Any] = {"categories": _categories(seen, _MOST_LABELS if most_one_hot else most)}
    if most_one_hot and len(found["categories"]) > most_one_hot:
        found = {"categories": sorted(found["categories"], key=lambda name: -seen[name]), "one_hot": most_one_hot}
    known = set(found["categories"])
    found["spellings"] = sorted(cell for cell in parsed.spellings[place] - known if label_key(cell) in known)
    return parsed.columns[place].model_copy(update=found)


def learn(parsed: Parsed, train_rows: np.ndarray, most_one_hot: int | None = None) -> list[Column]:
    """Each column's filling, flag and categories."""
    width = len(parsed.columns)
    has_empty, counts = np.zeros(width, bool), [np.zeros(len(labels) + 1, int) for labels in parsed.labels]
    least, largest = np.full((2, width), np.nan)
    for block in parsed.blocks(train_rows, width):
        has_empty |= np.isnan(block).any(axis=0)
        least, largest = np.fmin(least, np.fmin.reduce(block)), np.fmax(largest, np.fmax.reduce(block))
        for place in (place for place, labels in enumerate(parsed.labels) if labels):
            counts[place] += np.bincount(block[:, place].astype(int) + 1, minlength=len(counts[place]))
    sample = parsed.values[train_rows[:: -(-len(train_rows) * max(width // 100, 1) // _MEDIAN_ROWS)]]
    most = int(np.clip(5e7 / len(train_rows), 50, 1000))
    learned = []
    for place, column in enumerate(parsed.columns):
        if column.kind == "category":
            learned.append(_learned_category(parsed, place, counts[place], most, most_one_hot))
            continue
        present = sample[:, place][~np.isnan(sample[:, place])]
        cycles = ["year", "week", *["day"] * bool((present % 1).any())] if column.kind == "date" else []
        fill = float(np.median(present)) if len(present) else 0.0
        span = None if np.isnan(least[place]) else (float(least[place]), float(largest[place]))
        found = {"fill": fill, "flag_empty": bool(has_empty[place]), "cycles": cycles, "span": span}
        learned.append(column.model_copy(update=found))
    return learned


def _renumbering(column: Column, labels: dict[str, int]) -> np.ndarray:
    """From the numbers that the labels got as they were read to those of the column's categories."""
    numbers = category_numbers(column)
    return np.array([*(numbers.get(name, UNSEEN) for name in labels), UNSEEN])


def with_effects(
    parsed: Parsed, columns: list[Column], train_rows: np.ndarray, y: np.ndarray, copies: np.ndarray | None
) -> tuple[list[Column], dict[int, np.ndarray]]:
    """The columns with their target encodings and, by each such column's place, the training rows' own."""
    columns = list(columns)
    own: dict[int, np.ndarray] = {}
    if not (places := [place for place, column in enumerate(columns) if column.one_hot]):
        return columns, own
    rows = train_rows if copies is None else copies[train_rows]
    folds = np.random.default_rng(_SEED).integers(effects.FOLDS, size=len(y))[rows]
    targets = effects.as_columns(y[train_rows])
    for place in places:
        read = np.concatenate([block[:, place].astype(int) for block in parsed.blocks(train_rows, len(columns))])
        codes, count = _renumbering(columns[place], parsed.labels[place])[read], len(columns[place].categories)
        own[place] = effects.out_of_fold(codes, targets, count, folds)
        found = effects.effects_of(codes, targets, count).tolist()
        columns[place] = columns[place].model_copy(update={"effects": found})
    return columns, own


def encode(parsed: Parsed, columns: list[Column], train_rows: np.ndarray, own: dict[int, np.ndarray]) -> Rows:
    encoding, is_category = Encoding(columns), np.array([column.kind == "category" for column in columns])
    if encoding.width > MAX_INPUTS:
        raise ZooError(
            f"the columns make {encoding.width:,} inputs, and the limit is {MAX_INPUTS:,}. Leave some out with "
            "data.exclude."
        )
    renumbered = {place: _renumbering(columns[place], parsed.labels[place]) for place in np.flatnonzero(is_category)}

    def inputs() -> Iterator[np.ndarray]:
        start = 0
        for block in parsed.blocks(np.arange(len(parsed.values), dtype=np.int32), encoding.width):
            codes = np.array([numbers[block[:, place].astype(int)] for place, numbers in renumbered.items()])
            x = encoding(block[:, ~is_category].astype(np.float64), codes.reshape(-1, len(block)).T)
            trained = slice(*np.searchsorted(train_rows, [start, start + len(block)]))
            for place, found in own.items():
                end = encoding.slices[place].stop
                x[train_rows[trained] - start, end - found.shape[1] : end] = found[trained]
            start += len(block)
            yield x

    return spooled(inputs(), (encoding.width,), np.float32)


def identify(parsed: Parsed, y: np.ndarray) -> tuple[Identities, np.ndarray | None]:
    """A row is known by its values, however the file spells them and in whatever order it has the columns."""
    order = np.argsort([name_key(column.name) for column in parsed.columns])
    hashes = {
        place: np.array([zlib.crc32(str(ANSWERS.get(name, name)).encode()) % 2**24 for name in (*labels, "")])
        for place, labels in enumerate(parsed.labels)
        if labels
    }

    def keys(block: np.ndarray) -> np.ndarray:
        values = block.copy()
        for place, of_labels in hashes.items():
            values[:, place] = of_labels[block[:, place].astype(int)]
        return row_keys(values[:, order])

    return identify_rows(parsed.values, np.concatenate(list(map(keys, blocks_of(parsed.values)))), y)


def _gives_away(values: np.ndarray, y: np.ndarray) -> bool:
    """Whether, sorted by these values, each row's target is all but its neighbour's."""
    ordered = y[np.argsort(values, kind="stable")]
    if y.dtype.kind == "f":
        steps = np.mean(np.diff(ordered, axis=0) ** 2, axis=0) / np.maximum(ordered.var(axis=0), 1e-30)
        return bool(1 - 2.5 * steps.min() >= _GIVES_AWAY)
    sizes = np.bincount(ordered[1:])
    # Even a perfect column has one unlike neighbour where each class begins.
    alike = np.bincount(ordered[1:], ordered[1:] == ordered[:-1])[sizes > 1] / (sizes[sizes > 1] - 1)
    return bool(len(alike) and alike.mean() >= _GIVES_AWAY)


def giveaways(parsed: Parsed, train_rows: np.ndarray, y: np.ndarray) -> list[str]:
    """The columns that alone all but tell the target."""
    rows = np.random.default_rng(0).permutation(train_rows[:: -(-len(train_rows) // 20_000)])
    columns = zip(parsed.values[rows].T, parsed.columns, strict=True)
    return [column.name for values, column in columns if len(rows) >= 30 and _gives_away(values, y[rows])]
