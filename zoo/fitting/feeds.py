"""A user's data as chunks of batches: arrays stay where they are, and anything else is read as it comes."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo._utils.libraries import keras, tf
from zoo.engine.batches import RESIDENT_BYTES, Chunk
from zoo.fitting import internals
from zoo.fitting.limits import NotForTheEngine

_CHUNK_BYTES = 8 * 2**20
_MOST_STEPS_A_CHUNK = 512
_SPARSE_OR_RAGGED = ("tocsr", "dense_shape", "row_splits")
_NOT_NUMBERS = "the data has text, gaps (None), or sparse or ragged tensors"


def _capacity(sample: Any, batch_size: int) -> int:
    batch_bytes = batch_size * sum(each[:1].nbytes for each in keras.tree.flatten(sample))
    return int(np.clip(_CHUNK_BYTES // batch_bytes, 1, _MOST_STEPS_A_CHUNK))


@dataclass
class ArrayFeed:
    arrays: Any
    """A nest of them, as a batch is: x, y and the weights."""
    batch_size: int
    seed: int | None
    """With none, the examples come in order."""

    def __post_init__(self) -> None:
        self.data = tuple(keras.tree.flatten(self.arrays))
        self.count = len(self.data[0])
        self.batch_size = min(self.batch_size, self.count)
        self.steps_per_epoch = math.ceil(self.count / self.batch_size)
        self.short_batch = self.count % self.batch_size
        self.sample = keras.tree.map_structure(lambda each: np.array(each[: self.batch_size]), self.arrays)
        self.is_resident = sum(each.nbytes for each in self.data) <= RESIDENT_BYTES
        self.capacity = _MOST_STEPS_A_CHUNK if self.is_resident else _capacity(self.sample, self.batch_size)
        self._order = np.arange(self.count, dtype=np.int32)

    def restart(self) -> None:
        """The step says where it is."""

    def chunk(self, step: int, most: int) -> Chunk:
        epoch, batch = divmod(step, self.steps_per_epoch)
        if batch == 0 and self.seed is not None:
            self._order = np.random.default_rng([self.seed, epoch]).permutation(self.count).astype(np.int32)
        left = self._order[batch * self.batch_size :]
        size = min(self.batch_size, len(left))
        steps = min(most, len(left) // size)
        data, rows = self.data, left[: steps * size]
        if not self.is_resident:
            padded = np.resize(rows, self.capacity * size) if steps > 1 else rows  # XLA compiles for each length.
            data, rows = tuple(each[padded] for each in data), np.arange(len(rows), dtype=np.int32)
        return Chunk(data, {"rows": rows.reshape(steps, size)}, batch + steps == self.steps_per_epoch)


class StreamFeed:
    """Keras's own iterator says which batches make an epoch. They are gathered into chunks here."""

    short_batch = 0
    """The size of an epoch's last batch, if it is known to be smaller than the others."""

    def __init__(self, epochs: Any) -> None:
        self._epochs, self.steps_per_epoch = epochs, epochs.num_batches
        layout = epochs.data_adapter.get_tf_dataset().element_spec
        specs = keras.tree.flatten(layout)
        if not all(isinstance(spec, tf.TensorSpec) and spec.dtype != tf.string for spec in specs):
            raise NotForTheEngine(_NOT_NUMBERS)
        if not all(spec.shape.rank and spec.shape[1:].is_fully_defined() for spec in specs):
            raise NotForTheEngine("the shape of an example may differ from batch to batch")
        self._dtypes = [spec.dtype.as_numpy_dtype for spec in specs]
        self.batch_size = specs[0].shape[0] or 0
        """Where the data does not state it, it is the first batch's."""
        self.sample = keras.tree.map_structure(
            lambda spec: np.zeros((self.batch_size or 2, *spec.shape[1:]), spec.dtype.as_numpy_dtype), layout
        )
        self.capacity = _capacity(self.sample, self.batch_size or 32)
        self._batches: Iterator[list[np.ndarray]] = iter(())
        self._next: list[np.ndarray] | None = None

    def restart(self) -> None:
        """As Keras does before it trains, and before each validation."""
        self._epochs.reset()
        self._next = None

    def _epoch(self) -> Iterator[list[np.ndarray]]:
        for *_, (batch,) in self._epochs:
            arrays = [np.asarray(*pair) for pair in zip(keras.tree.flatten(batch), self._dtypes, strict=True)]
            if len({len(each) for each in arrays}) > 1:
                raise ValueError(f"The arrays of one batch differ in length: {[len(each) for each in arrays]}.")
            yield arrays

    def chunk(self, step: int, most: int) -> Chunk:
        """It reads one batch ahead, to know where the epoch ends."""
        if self._next is None:
            self._batches = self._epoch()
            self._next = next(self._batches, None)
        if self._next is None:
            return Chunk((), {"rows": np.zeros((0, 0), np.int32)}, ends_epoch=True)
        size, steps = len(self._next[0]), 0
        self.batch_size = self.batch_size or size
        data = tuple(np.zeros((self.capacity * size, *each.shape[1:]), each.dtype) for each in self._next)
        while steps < most and self._next is not None and len(self._next[0]) == size:
            for array, values in zip(data, self._next, strict=True):
                array[steps * size : (steps + 1) * size] = values
            self._next, steps = next(self._batches, None), steps + 1
        rows = np.arange(steps * size, dtype=np.int32).reshape(steps, size)
        return Chunk(data, {"rows": rows}, ends_epoch=self._next is None)


UserFeed = ArrayFeed | StreamFeed


def _whole(adapter: Any) -> Any:
    """The adapter's arrays as its batches would have them, in one piece. NumPy's own are not copied."""
    inputs = adapter._inputs if isinstance(adapter._inputs, tuple) else (adapter._inputs,)
    for each in keras.tree.flatten(inputs):
        if each is None or any(hasattr(each, mark) for mark in _SPARSE_OR_RAGGED):
            raise NotForTheEngine(_NOT_NUMBERS)
    arrays = next(internals.ArrayDataAdapter(*inputs, batch_size=sys.maxsize).get_numpy_iterator())
    if not all(isinstance(each, np.ndarray) and each.dtype.kind in "buif" for each in keras.tree.flatten(arrays)):
        raise NotForTheEngine(_NOT_NUMBERS)
    return keras.tree.lists_to_tuples(arrays)


def feed_of(x: Any, y: Any, sample_weight: Any, *, seed: int, **options: Any) -> UserFeed:
    """`options` are `batch_size`, `steps_per_epoch`, `shuffle` and `class_weight`, as `Model.fit` has them."""
    epochs = internals.EpochIterator(x, y, sample_weight, **options)
    adapter, shuffle = epochs.data_adapter, options.get("shuffle")
    if epochs.num_batches == 0:
        raise NotForTheEngine("the data is empty")
    is_one_pass = options["steps_per_epoch"] in (None, adapter.num_batches) and shuffle != "batch"
    if isinstance(adapter, internals.ArrayDataAdapter) and is_one_pass:
        return ArrayFeed(_whole(adapter), adapter.batch_size, seed if shuffle else None)
    return StreamFeed(epochs)
