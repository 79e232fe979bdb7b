"""One training step: batch, augmentation, forward pass, loss, gradients, update."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from zoo._utils.libraries import keras
from zoo.engine.augment import Augmenter
from zoo.engine.backends.chosen import backend
from zoo.engine.backends.protocol import Variables
from zoo.engine.forward import Forward
from zoo.engine.objective import Objective
from zoo.surgery.layer_names import Tensor

Batch = dict[str, Tensor]


@contextmanager
def _updated_in_turns(norms: list[Any], turns: int) -> Iterator[None]:
    """Several updates of the moving statistics inside the block forget as much as one would."""
    before = [norm.momentum for norm in norms]
    for norm in norms:
        norm.momentum **= 1 / turns
    try:
        yield
    finally:
        for norm, momentum in zip(norms, before, strict=True):
            norm.momentum = momentum


def _repeated(values: Tensor, times: int) -> Tensor:
    if values is None or times == 1:
        return values
    return keras.ops.reshape(keras.ops.stack([values] * times, axis=1), (-1, *values.shape[1:]))


@dataclass(frozen=True, kw_only=True)
class TrainingStep:
    forward: Forward
    objective: Objective
    optimizers: list[tuple[keras.Optimizer, Variables]]
    augmenter: Augmenter | None = None
    masks: tuple[tuple[keras.Variable, keras.Variable], ...] = ()
    """Kernels, each with the variable of ones and zeros that keeps its pruned weights at zero."""
    shards: int = 1

    @property
    def trained(self) -> Variables:
        return [variable for _, group in self.optimizers for variable in group]

    def __call__(self, x: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        if self.shards == 1:
            gradients, (loss, outputs) = self._gradients(x, batch, 1.0, penalized=True)
        else:
            gradients, (loss, outputs) = self._sharded_gradients(x, batch)
        if "rate" in batch:
            self.optimizers[0][0].learning_rate = batch["rate"]
        for optimizer, group in self.optimizers:
            optimizer.apply(gradients[: len(group)], group)
            gradients = gradients[len(group) :]
        self.apply_masks()
        return loss, outputs

    def apply_masks(self) -> None:
        for kernel, mask in self.masks:
            kernel.assign(kernel * mask)

    def _input(self, x: Tensor, batch: Batch, number: int) -> Tensor:
        values = backend.gather(x, batch["rows"][:, number])
        if not self.augmenter:
            return keras.ops.cast(values, "float32")
        drawn = {key[2:]: value for key, value in batch.items() if key.startswith(f"{number}_")}
        return self.augmenter.apply(values, drawn)

    def _gradients(self, x: Tensor, batch: Batch, share: float, penalized: bool) -> tuple[list[Tensor], Any]:
        """Of a batch or of a shard, which is that `share` of one. Then its loss and its outputs."""
        inputs = [self._input(x, batch, number) for number in range(batch["rows"].shape[1])]

        def total_loss() -> tuple[Tensor, Any]:
            output, logits, added, members = self.forward(inputs, training=True)
            y, weights = (_repeated(batch.get(key), members) for key in ("y", "weights"))
            loss = share * self.objective(y, output, logits, weights)
            if members > 1:
                output = keras.ops.mean(keras.ops.reshape(output, (-1, members, output.shape[-1])), axis=1)
            penalties = [each.regularizer(each) for each in self.trained if each.regularizer and penalized]
            total = sum([share * each for each in added] + penalties, loss)
            return self.optimizers[0][0].scale_loss(total), (loss, output)

        return backend.gradients(total_loss, self.trained, self.forward.variables)

    def _sharded_gradients(self, x: Tensor, batch: Batch) -> tuple[list[Tensor], Any]:
        size, found = batch["rows"].shape[0], []
        with _updated_in_turns(self.forward.moving_norms, self.shards):
            for start, stop in pairwise(size * number // self.shards for number in range(self.shards + 1)):
                shard = {key: values[start:stop] for key, values in batch.items() if key != "rate"}
                found.append(self._gradients(x, shard, (stop - start) / size, penalized=start == 0))
        gradients, results = zip(*found, strict=True)
        losses, outputs = zip(*results, strict=True)
        summed = [backend.total(each) for each in zip(*gradients, strict=True)]
        return summed, (sum(losses), keras.ops.concatenate(outputs))
