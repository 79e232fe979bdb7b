"""Seeded, stratified splits that keep groups together and time in order."""

from dataclasses import replace

import numpy as np

from zoo.config.data import Data
from zoo.data.examples import TEST, TRAIN, UNUSED, VALIDATION, Source
from zoo.data.identities import joined
from zoo.errors import ZooError

type Fold = tuple[int, int]
"""Which fold to validate on, from 0, and how many there are."""


def quotas(sizes: np.ndarray, total: int, rng: np.random.Generator) -> np.ndarray:
    """Share `total` out among classes in proportion to their sizes, by largest remainder."""
    exact = sizes * total / sizes.sum()
    shares = np.floor(exact).astype(int)
    order = np.lexsort((rng.random(len(sizes)), shares - exact))
    shares[order[: total - shares.sum()]] += 1
    return shares


def _units(labels: np.ndarray, groups: np.ndarray | None) -> tuple[np.ndarray | slice, np.ndarray, np.ndarray]:
    """What is dealt out whole: each row's unit, and each unit's size and label (its rarest class)."""
    if groups is None:
        return slice(None), np.ones(len(labels), np.int8), labels
    _, unit, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    commonest_first = np.argsort(-np.bincount(labels)[labels], kind="stable")
    unit_labels = np.zeros(len(sizes), labels.dtype)
    unit_labels[unit[commonest_first]] = labels[commonest_first]
    return unit, sizes, unit_labels


def draw(labels: np.ndarray, count: int, rng: np.random.Generator, groups: np.ndarray | None = None) -> np.ndarray:
    """A mask of about `count` rows, in the classes' proportions. Each class keeps a row or group outside it."""
    unit, sizes, unit_labels = _units(labels, groups)
    chosen = np.zeros(len(sizes), bool)
    for label, quota in enumerate(quotas(np.bincount(unit_labels, sizes), count, rng)):
        if quota:
            members = np.flatnonzero(unit_labels == label)
            rng.shuffle(members)
            # A group is taken if at least half of it fits into what is left of the quota.
            ends = np.cumsum(sizes[members])
            taken = quota if groups is None else max(1, np.count_nonzero(ends - sizes[members] / 2 <= quota))
            chosen[members[: min(taken, len(members) - 1)]] = True
    return chosen[unit]


def latest(times: np.ndarray, count: int) -> np.ndarray:
    """A mask of the last `count` rows or so. Rows of one moment stay together, and the first moment is kept."""
    start = np.partition(times, len(times) - count)[len(times) - count]
    return times >= start if start > times.min() else times > start


def fold_of(labels: np.ndarray, folds: int, rng: np.random.Generator, groups: np.ndarray | None) -> np.ndarray:
    """Each row's fold, with the classes spread evenly and each group in one fold."""
    unit, sizes, unit_labels = _units(labels, groups)
    order = np.lexsort((rng.random(len(sizes)), unit_labels))
    return (np.argsort(order) % folds)[unit]


class _Splitter:
    def __init__(self, source: Source, labels: np.ndarray, parts: np.ndarray, seed: int) -> None:
        self.source, self.labels, self.parts, self.seed = source, labels, parts, seed

    def rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose])

    def _pool(self) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        pool = self.parts == TRAIN
        groups, times = (None if each is None else each[pool] for each in (self.source.groups, self.source.times))
        return pool, groups, times

    def move(self, part: int, amount: float, key: str, first: bool = False) -> None:
        """Move a share or a number of the training rows to `part`."""
        pool, groups, times = self._pool()
        size = int(pool.sum())
        count = int(amount) if amount >= 1 else min(max(round(amount * size), 1), size - 1)
        if count >= size:
            raise ZooError(f"data.{key} is {count:,}, but there are only {size:,} examples. Give a share, such as 0.1.")
        if count < 1:
            return
        if times is not None:
            chosen = latest(times, count)
        elif first:
            chosen = np.arange(size) < count
        else:
            chosen = draw(self.labels[pool], count, self.rng(part), groups)
        self.parts[pool] = np.where(chosen, np.int8(part), np.int8(TRAIN))

    def move_classes(self, part: int, amount: float, key: str) -> None:
        classes = np.unique(self.labels[self.parts == TRAIN])
        count = int(amount) if amount >= 1 else max(round(amount * len(classes)), 2)
        if count < 2 or len(classes) - count < 2:
            raise ZooError(
                f"data.{key}: {count} of {len(classes)} classes cannot be held out, as each side needs two. "
                'Set data.hold_out = "examples".'
            )
        chosen = np.isin(self.labels, self.rng(part).choice(classes, count, replace=False))
        self.parts[chosen & (self.parts == TRAIN)] = part

    def move_fold(self, fold: Fold) -> None:
        """With times, the rows are cut into one period more than there are folds, and only the past trains."""
        index, folds = fold
        self.parts[self.parts == VALIDATION] = TRAIN
        pool, groups, times = self._pool()
        if times is None:
            held = fold_of(self.labels[pool], folds, self.rng(VALIDATION), groups) == index
            self.parts[pool] = np.where(held, VALIDATION, TRAIN)
        else:
            period = np.searchsorted(np.quantile(times, np.arange(1, folds + 1) / (folds + 1)), times)
            self.parts[pool] = np.select([period <= index, period == index + 1], [TRAIN, VALIDATION], UNUSED)

    def thin(self, part: int, per_class: int) -> None:
        rng = self.rng(10 + part)
        for label in np.unique(self.labels):
            members = np.flatnonzero((self.labels == label) & (self.parts == part))
            self.parts[rng.permutation(members)[per_class:]] = UNUSED


def split(
    source: Source, strata: np.ndarray, settings: Data, fold: Fold | None, kept: np.ndarray | None = None
) -> np.ndarray:
    """TRAIN, VALIDATION, TEST or UNUSED for each example. Splits that the data came with are respected."""
    parts = np.zeros(len(source), np.int8) if source.parts is None else source.parts.astype(np.int8)
    kept = np.ones(len(source), bool) if kept is None else kept
    if settings.keep_copies_together and source.copies is not None:
        stated = [] if source.groups is None else [source.groups]
        source = replace(source, groups=joined(*stated, *source.of_inputs(source.copies).T))
    splitter = _Splitter(source, strata, parts, settings.seed or 0)
    first = settings.validation_from == "first"
    if not first:
        parts[~kept] = UNUSED
    for part, key in ((TEST, "test"), (VALIDATION, "validation")):
        amount = getattr(settings, key)
        if part == VALIDATION and fold:
            splitter.move_fold(fold)
        elif amount and not (parts == part).any():
            if settings.hold_out == "classes":
                splitter.move_classes(part, amount, key)
            else:
                splitter.move(part, amount, key, first and part == VALIDATION)
    parts[~kept] = UNUSED
    if settings.train_on == "validation":
        parts[:] = np.array([VALIDATION, TRAIN, TEST, UNUSED], np.int8)[parts]
    for part, per_class in ((TRAIN, settings.per_class), (VALIDATION, settings.validation_per_class)):
        if per_class:
            splitter.thin(part, per_class)
    return parts
