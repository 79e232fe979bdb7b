"""Taking a batch through the model whole, or in shards. Either way any loss comes out as that of the whole batch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from zoo._utils.libraries import keras
from zoo.engine.backends.chosen import backend
from zoo.engine.backends.protocol import Batch, Variables
from zoo.engine.forward import Forward
from zoo.engine.passed import Passed
from zoo.engine.team import spans
from zoo.surgery.layer_names import Tensor

type InputsOf = Callable[[Batch], list[Tensor]]
type LossOf = Callable[[Batch, Passed], tuple[Tensor, Any]]
"""The number to minimize, and whatever else is wanted of the pass."""


def part_of(batch: Batch, start: int, stop: int) -> Batch:
    return {key: values[start:stop] for key, values in batch.items() if key != "rate"}


@contextmanager
def updated_in_turns(norms: list[Any], turns: int) -> Iterator[None]:
    """Several updates of the moving statistics inside the block forget as much as one would."""
    before = [norm.momentum for norm in norms]
    for norm in norms:
        norm.momentum **= 1 / turns
    try:
        yield
    finally:
        for norm, momentum in zip(norms, before, strict=True):
            norm.momentum = momentum


class _Part(NamedTuple):
    share: float
    batch: Batch
    passed: Passed


def _joined(shares: list[float], *values: Tensor) -> Tensor:
    """The parts' rows one after another, or the mean of their numbers."""
    if len(values[0].shape):
        return keras.ops.concatenate(values)
    return sum(share * value for share, value in zip(shares, values, strict=True))


@dataclass(frozen=True)
class Parts:
    """One, or several that run side by side on one device. `replicas.py` has those on several devices."""

    count: int = 1
    loss_is_mean: bool = False
    """Then each shard can take its own loss and go on, without waiting for the others."""

    def _passes(self, forward: Forward, inputs_of: InputsOf, batch: Batch, training: bool) -> list[_Part]:
        size = batch["rows"].shape[0]
        shards = [((stop - start) / size, part_of(batch, start, stop)) for start, stop in spans(size, self.count)]
        with updated_in_turns(forward.moving_norms, self.count):
            return [_Part(share, shard, forward(inputs_of(shard), training)) for share, shard in shards]

    def forward(self, forward: Forward, inputs_of: InputsOf, batch: Batch, training: bool) -> Passed:
        if self.count == 1:
            return forward(inputs_of(batch), training)
        parts = self._passes(forward, inputs_of, batch, training)
        added = [part.share * each for part in parts for each in part.passed.added_losses]
        alike = zip(*(part.passed.rows() for part in parts), strict=True)
        rows = [None if each[0] is None else keras.ops.concatenate(each) for each in alike]
        return parts[0].passed.with_rows(rows, added)

    def gradients(
        self, forward: Forward, inputs_of: InputsOf, batch: Batch, loss_of: LossOf, trained: Variables, state: Variables
    ) -> tuple[list[Tensor], Any]:
        def loss_of_batch() -> tuple[Tensor, Any]:
            if self.count == 1 or not self.loss_is_mean:
                return loss_of(batch, self.forward(forward, inputs_of, batch, training=True))
            parts = self._passes(forward, inputs_of, batch, training=True)
            found = [loss_of(part.batch, part.passed) for part in parts]
            return keras.tree.map_structure(partial(_joined, [part.share for part in parts]), *found)

        return backend.gradients(loss_of_batch, trained, state)
