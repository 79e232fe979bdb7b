"""Learning, from the training rows alone, how a table's columns become a model's inputs."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from zoo.data.disk import READ_BYTES, Rows, spooled
from zoo.data.identities import Identities, blocks_of, identify_rows, row_keys
from zoo.data.labels import ANSWERS
from zoo.data.tables.cells import name_key
from zoo.data.tables.encoding import category_numbers, encoded
from zoo.data.tables.reading import Reader
from zoo.errors import ZooError
from zoo.runs.card import Column

MAX_INPUTS = 20_000
_MOST_LABELS = 100_000
_MEDIAN_ROWS = 50_000
GIVES_AWAY = 0.95


@dataclass(frozen=True)
class Parsed:
    """The used columns of all rows: numbers and days, with NaN where empty, and a number for each label."""

    values: Rows
    columns: list[Column]
    labels: list[dict[str, int]]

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
    return Parsed(values, list(columns.values()), list(labels.values()))


def _categories(counts: dict[str, int], most: int) -> list[str]:
    """A category needs two training rows, and the commonest win. Several spellings of yes, or of no, are one."""
    common = sorted(
        (name for name in counts if counts[name] >= min(2, max(counts.values()))),
        key=lambda name: (-counts[name], name),
    )
    if all(name in ANSWERS for name in common if name) and any(len(name) > 1 for name in common):
        common = list({ANSWERS.get(name): name for name in reversed(common)}.values())
    return sorted(common[:most])


def learn(parsed: Parsed, train_rows: np.ndarray) -> list[Column]:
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
            seen = {name: counts[place][number + 1] for name, number in parsed.labels[place].items()}
            learned.append(column.model_copy(update={"categories": _categories(seen, most)}))
            continue
        present = sample[:, place][~np.isnan(sample[:, place])]
        cycles = ["year", "week", *["day"] * bool((present % 1).any())] if column.kind == "date" else []
        fill = float(np.median(present)) if len(present) else 0.0
        span = None if np.isnan(least[place]) else (float(least[place]), float(largest[place]))
        found = {"fill": fill, "flag_empty": bool(has_empty[place]), "cycles": cycles, "span": span}
        learned.append(column.model_copy(update=found))
    return learned


def encode(parsed: Parsed, columns: list[Column]) -> Rows:
    renumbered = []
    for column, labels in zip(columns, parsed.labels, strict=True):
        places = category_numbers(column)
        renumbered.append(np.array([*(places.get(name, -1) for name in labels), -1]))
    width = sum(encoded(np.zeros(0), column).shape[1] for column in columns)
    if width > MAX_INPUTS:
        raise ZooError(
            f"the columns make {width:,} inputs, and the limit is {MAX_INPUTS:,}. Leave some out with data.exclude."
        )

    def inputs(block: np.ndarray) -> np.ndarray:
        parts = [
            encoded(numbers[values.astype(int)] if column.kind == "category" else values.astype(float), column)
            for values, column, numbers in zip(block.T, columns, renumbered, strict=True)
        ]
        return np.hstack(parts, dtype=np.float32, casting="unsafe")

    return spooled(
        map(inputs, parsed.blocks(np.arange(len(parsed.values), dtype=np.int32), width)), (width,), np.float32
    )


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


def giveaways(parsed: Parsed, train_rows: np.ndarray, y: np.ndarray) -> list[str]:
    """The columns that alone all but tell the target: sorted by one, each row's target is its neighbour's."""
    rows = np.random.default_rng(0).permutation(train_rows[:: -(-len(train_rows) // 20_000)])
    if len(rows) < 30:
        return []
    names = []
    for values, column in zip(parsed.values[rows].T, parsed.columns, strict=True):
        ordered = y[rows][np.argsort(values, kind="stable")]
        if y.dtype.kind != "f":
            sizes = np.bincount(ordered[1:])
            # Even a perfect column has one unlike neighbour where each class begins.
            merit = (
                np.mean(np.bincount(ordered[1:], ordered[1:] == ordered[:-1])[sizes > 1] / (sizes[sizes > 1] - 1))
                if sizes.max() > 1
                else 0
            )
        else:
            merit = np.max(
                1 - 2.5 * np.mean(np.diff(ordered, axis=0) ** 2, axis=0) / np.maximum(ordered.var(axis=0), 1e-30)
            )
        if merit >= GIVES_AWAY:
            names.append(column.name)
    return names
