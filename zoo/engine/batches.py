"""Which examples each step gets. That follows from the seed and the step alone, so a run can resume anywhere."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from zoo.data.disk import DiskArray
from zoo.data.examples import Examples
from zoo.engine.team import ALONE, Team

RESIDENT_BYTES = 512 * 2**20
WINDOW_BYTES = 32 * 2**20
BLOCK_BYTES = 8192


@dataclass(frozen=True)
class Chunk:
    """Steps of one batch size, in one epoch. `per_step["rows"]` points into the arrays of `data`."""

    data: tuple[np.ndarray, ...]
    """It goes to the device again only when it is another tuple than the last chunk's."""
    per_step: dict[str, np.ndarray]
    ends_epoch: bool

    @property
    def steps(self) -> int:
        return len(self.per_step["rows"])

    @property
    def batch_size(self) -> int:
        return self.per_step["rows"].shape[1]


class Feed(Protocol):
    batch_size: int

    @property
    def steps_per_epoch(self) -> int | None: ...

    def chunk(self, step: int, most: int) -> Chunk:
        """Up to `most` steps from `step` on. An epoch's last, smaller batch is a chunk of its own."""


class Batches:
    """An epoch is a row of windows, each in memory in its turn. Data that fits in memory is one window.

    A window of data on disk is thousands of small blocks from all over the file, shuffled together. So the
    reads are few, and yet every batch is a fair sample of a file that is sorted by label.
    """

    def __init__(
        self, examples: Examples, batch_size: int, seed: tuple[int, ...], team: Team = ALONE, fill: bool = False
    ) -> None:
        self.examples, self.seed, self.team = examples, seed, team
        self.batch_size = min(batch_size, len(examples))
        self.steps_per_epoch = math.ceil(len(examples) / self.batch_size)
        self.epoch_size = self.steps_per_epoch * self.batch_size if fill else len(examples)
        on_disk = isinstance(examples.source, DiskArray)
        self.resident = not on_disk and examples.source.nbytes <= RESIDENT_BYTES
        window_steps = max(1, WINDOW_BYTES // (examples.row_bytes * self.batch_size))
        self.window_size = self.epoch_size if self.resident else window_steps * self.batch_size
        self.block_size = max(1, BLOCK_BYTES // examples.row_bytes) if on_disk else 1
        self._epoch: tuple[int, Examples, np.ndarray] | None = None
        self._window: tuple[tuple[int, int], Examples] | None = None
        self._data: tuple[Any, ...] = (examples.source,)

    def _order(self, epoch: int) -> tuple[Examples, np.ndarray]:
        if self._epoch is None or self._epoch[0] != epoch:
            rng = np.random.default_rng([*self.seed, epoch])
            examples, shuffled = self.examples.for_epoch(rng)
            blocks = np.arange(math.ceil(len(examples) / self.block_size), dtype=np.int32)
            if not shuffled:
                rng.shuffle(blocks)
            order = (blocks[:, None] * self.block_size + np.arange(self.block_size, dtype=np.int32)).ravel()
            self._epoch = epoch, examples, np.resize(order[order < len(examples)], self.epoch_size)
        return self._epoch[1:]

    def _open_window(self, epoch: int, number: int) -> Examples:
        if self._window is None or self._window[0] != (epoch, number):
            examples, order = self._order(epoch)
            places = order[number * self.window_size : (number + 1) * self.window_size]
            if self.block_size > 1:
                places = np.random.default_rng([*self.seed, epoch, number + 1]).permutation(places)
            window = examples.take(places)
            if not self.resident:
                window = self._read(window)
                self._data = (window.source,)
            self._window = (epoch, number), window
        return self._window[1]

    def _read(self, window: Examples) -> Examples:
        """Only this process's part of each batch. The others' rows point to the first one, and are never used."""
        is_own = np.zeros(len(window), bool)
        for batch in np.split(is_own, range(self.batch_size, len(window), self.batch_size)):
            batch[self.team.own_share(len(batch))] = True
        is_own[0] |= not is_own.any()
        own, rows = window.rows[is_own], np.zeros(window.rows.shape, np.int32)
        rows[is_own] = np.arange(own.size).reshape(own.shape)
        return Examples(window.source[own.ravel()], rows, window.y, window.weights)

    def chunk(self, step: int, most: int) -> Chunk:
        """`rows` has a column for each input."""
        epoch, step_in_epoch = divmod(step, self.steps_per_epoch)
        number, start = divmod(step_in_epoch * self.batch_size, self.window_size)
        window = self._open_window(epoch, number)
        size = min(self.batch_size, len(window) - start)
        steps = min(most, (len(window) - start) // size)
        taken = window.take(slice(start, start + steps * size))
        arrays = {"rows": taken.input_rows, "y": taken.y, "weights": taken.weights}
        per_step = {key: a.reshape(steps, size, *a.shape[1:]) for key, a in arrays.items() if a is not None}
        return Chunk(self._data, per_step, step_in_epoch + steps == self.steps_per_epoch)
