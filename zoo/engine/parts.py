"""Taking a batch through the model whole, or in shards. The loss always sees it whole, so any loss comes out exact."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from zoo._utils.libraries import keras
from zoo.engine.backends.chosen import backend
from zoo.engine.backends.protocol import Batch, Variables
from zoo.engine.forward import Forward
from zoo.engine.passed import Passed
from zoo.engine.team import spans
from zoo.surgery.layer_names import Tensor

InputsOf = Callable[[Batch], list[Tensor]]
LossOf = Callable[[Passed], tuple[Tensor, Any]]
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


@dataclass(frozen=True)
class Parts:
    """One, or several that run side by side on one device. `replicas.py` has those on several devices."""

    count: int = 1

    def forward(self, forward: Forward, inputs_of: InputsOf, batch: Batch, training: bool) -> Passed:
        if self.count == 1:
            return forward(inputs_of(batch), training)
        size, passes, added = batch["rows"].shape[0], [], []
        with updated_in_turns(forward.moving_norms, self.count):
            for start, stop in spans(size, self.count):
                passes.append(forward(inputs_of(part_of(batch, start, stop)), training))
                added += [each * ((stop - start) / size) for each in passes[-1].added_losses]
        alike = zip(*(each.rows() for each in passes), strict=True)
        return passes[0].with_rows([None if each[0] is None else keras.ops.concatenate(each) for each in alike], added)

    def gradients(
        self, forward: Forward, inputs_of: InputsOf, batch: Batch, loss_of: LossOf, trained: Variables, state: Variables
    ) -> tuple[list[Tensor], Any]:
        return backend.gradients(lambda: loss_of(self.forward(forward, inputs_of, batch, True)), trained, state)
