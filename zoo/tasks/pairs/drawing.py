"""Pairs from labelled examples: half of them of one class, and never an example with itself."""

from dataclasses import dataclass, replace

import numpy as np

from zoo._utils.machine import require_memory
from zoo.config.data import Data
from zoo.data.examples import Dataset, Examples
from zoo.errors import ZooError

LEAST_HELD_OUT_PAIRS = 2000
MOST_HELD_OUT_PAIRS = 100_000


def can_pair(y: np.ndarray) -> bool:
    sizes = np.bincount(y)
    return bool(np.count_nonzero(sizes) > 1 and sizes.max() > 1)


def draw_pairs(singles: Examples, count: int, rng: np.random.Generator) -> Examples:
    """Same and different take turns, so that every batch is half of each."""
    order = np.argsort(singles.y, kind="stable")
    labels, sizes = singles.y[order], np.bincount(singles.y)
    size, start = sizes[labels], (np.cumsum(sizes) - sizes)[labels]
    same = np.arange(count) % 2 == 0
    first = np.empty(count, int)
    first[same] = np.resize(rng.permutation(np.flatnonzero(size > 1)), same.sum())
    first[~same] = np.resize(rng.permutation(len(order)), count - same.sum())
    size, start = size[first], start[first]
    # With the examples in order of class: step round within the class, or from its end round all the others.
    hop = rng.integers(np.where(same, size - 1, len(order) - size))
    second = np.where(same, start + (first - start + 1 + hop) % size, (start + size + hop) % len(order))
    return Examples(singles.source, singles.rows[order[np.stack([first, second], axis=1)]], same.astype(np.int32))


@dataclass(frozen=True)
class FreshPairs(Examples):
    """As many pairs as there are examples, drawn anew for each epoch."""

    singles: Examples | None = None

    def for_epoch(self, rng: np.random.Generator) -> tuple[Examples, bool]:
        assert self.singles
        return draw_pairs(self.singles, len(self), rng), True


def with_turned_classes(dataset: Dataset) -> Dataset:
    """A character turned or mirrored is another character, so this gives eight times the classes."""
    train, shape = dataset.train, dataset.input.shape
    if len(shape) != 3 or shape[0] != shape[1]:
        raise ZooError(f"data.turned_classes needs square images, but the inputs are {shape}.")
    require_memory(16 * len(train) * train.row_bytes, "data.turned_classes", "Choose a smaller data.image_size.")
    x, y = train.x, np.unique(train.y, return_inverse=True)[1].astype(np.int32)
    turned = np.concatenate([np.rot90(side, turns, (1, 2)) for side in (x, x[:, :, ::-1]) for turns in range(4)])
    labels = np.concatenate([y + number * (y.max() + 1) for number in range(8)])
    return replace(dataset, train=Examples(turned, np.arange(len(turned), dtype=np.int32), labels))


def drawn_pairs(dataset: Dataset, settings: Data) -> Dataset:
    """Each split's pairs come from its own examples."""
    if dataset.input.kind == "table":
        raise ZooError("pairs are drawn from images or arrays that have classes.")
    if not can_pair(dataset.train.y):
        raise ZooError(f"{dataset.facts.source}: pairs need two classes to train on, one with at least two examples.")
    notes, singles = list(dataset.notes), with_turned_classes(dataset) if settings.turned_classes else dataset
    if lonely := np.count_nonzero(np.bincount(dataset.train.y) == 1):
        notes.append(f'{lonely:,} classes have a single training example, which appears only in "different" pairs.')
    seed = settings.seed or 0
    first = draw_pairs(singles.train, len(singles.train), np.random.default_rng([seed, 20]))

    def held_out(name: str, examples: Examples, purpose: int) -> Examples:
        count = int(np.clip(len(examples), min(LEAST_HELD_OUT_PAIRS, 4 * len(examples)), MOST_HELD_OUT_PAIRS))
        if can_pair(examples.y):
            return draw_pairs(examples, count // 2 * 2, np.random.default_rng([seed, purpose]))
        if len(examples):
            notes.append(f"There is no {name} score: no class has two {name} examples to pair.")
        return first.take(slice(0))

    train = FreshPairs(first.source, first.rows, first.y, singles=singles.train)
    validation, test = held_out("validation", dataset.validation, 21), held_out("test", dataset.test, 22)
    return replace(dataset, train=train, validation=validation, test=test, notes=notes, singles=singles)
