"""Learning, from the training rows alone, how a table's columns become a model's inputs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from zoo.data.disk import READ_BYTES, Rows, spooled
from zoo.data.tables.encoding import encoded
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
    labels: dict[int, dict[str, int]] = {index: {} for index in used}

    def block(rows: range) -> np.ndarray:
        values = np.empty((len(used), len(rows)), np.float32)
        for place, (index, column) in enumerate(columns.items()):
            is_label = column.kind == "category"
            values[place] = (
                reader.codes(index, rows, labels[index], _MOST_LABELS)
                if is_label
                else reader.values(index, column, rows)
            )
        return values.T[kept[rows.start : rows.stop]]

    values = spooled(map(block, reader.table.chunks(len(used))), (len(used),), np.float32)
    return Parsed(values, list(columns.values()), list(labels.values()))


def learn(parsed: Parsed, train_rows: np.ndarray) -> list[Column]:
    """Each column's filling, flag and categories. A category needs two training rows, and the commonest win."""
    width = len(parsed.columns)
    has_empty, counts = np.zeros(width, bool), [np.zeros(len(labels) + 1, int) for labels in parsed.labels]
    for block in parsed.blocks(train_rows, width):
        has_empty |= np.isnan(block).any(axis=0)
        for place in (place for place, labels in enumerate(parsed.labels) if labels):
            counts[place] += np.bincount(block[:, place].astype(int) + 1, minlength=len(counts[place]))
    sample = parsed.values[train_rows[:: -(-len(train_rows) * max(width // 100, 1) // _MEDIAN_ROWS)]]
    most = int(np.clip(5e7 / len(train_rows), 50, 1000))
    learned = []
    for place, column in enumerate(parsed.columns):
        if column.kind == "category":
            seen = {name: counts[place][number + 1] for name, number in parsed.labels[place].items()}
            common = sorted(
                (name for name in seen if seen[name] >= min(2, max(seen.values()))),
                key=lambda name: (-seen[name], name),
            )
            learned.append(column.model_copy(update={"categories": sorted(common[:most])}))
            continue
        present = sample[:, place][~np.isnan(sample[:, place])]
        cycles = ["year", "week", *["day"] * bool((present % 1).any())] if column.kind == "date" else []
        fill = float(np.median(present)) if len(present) else 0.0
        learned.append(column.model_copy(update={"fill": fill, "flag_empty": bool(has_empty[place]), "cycles": cycles}))
    return learned


def encode(parsed: Parsed, columns: list[Column]) -> Rows:
    renumbered = []
    for column, labels in zip(columns, parsed.labels, strict=True):
        places = {name: place for place, name in enumerate(column.categories)}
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
