"""One training step, compiled into a loop: batch, augmentation, forward pass, loss, gradients, update."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from zoo.backend import keras
from zoo.fitting.augment import Augmenter
from zoo.fitting.batches import Batches, Chunk
from zoo.fitting.evaluation import as_inputs
from zoo.fitting.forward import Forward, PlainForward
from zoo.fitting.likeness import plain_attributes
from zoo.fitting.objective import Objective
from zoo.fitting.primitives import primitives
from zoo.fitting.strategy import Strategy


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


@dataclass
class Learner:
    model: keras.Model
    forward: Forward | PlainForward
    objective: Objective
    optimizers: list[tuple[Any, list[Any]]]
    batches: Batches
    strategy: Strategy
    total_steps: int
    capacity: int
    """The most steps in one call. Chunks are padded to it, so that the loop is compiled once."""
    rates: Callable[[np.ndarray], np.ndarray] | None = None
    augmenter: Augmenter | None = None
    masks: tuple[tuple[Any, Any], ...] = ()
    """Kernels, each with the variable of ones and zeros that keeps its pruned weights at zero."""
    optimizer_settings: str = ""
    """What the recipe says of the optimizers, apart from their rate."""

    def __post_init__(self) -> None:
        self.optimizer = self.optimizers[0][0]
        self.trained = [variable for _, group in self.optimizers for variable in group]
        own = [variable for optimizer, _ in self.optimizers for variable in optimizer.variables]
        self.own_variables = [*own, *(mask for _, mask in self.masks)]
        self.variables = [*self.forward.variables, self.objective.units, *self.own_variables]
        if isinstance(self.forward, Forward):
            self.forward.under_xla = self.strategy.xla
        self._loops: dict[Strategy, Any] = {}
        self._resident: tuple[Any, Any] = None, None

    def _loop(self, batch_size: int) -> Any:
        strategy = self.strategy if batch_size == self.batches.batch_size else Strategy()
        if strategy not in self._loops:
            step = partial(self._step, strategy.shards)
            self._loops[strategy] = primitives.compile_loop(step, self.variables, self._likeness(strategy), strategy)
        return self._loops[strategy]

    def _likeness(self, strategy: Strategy) -> str | None:
        """All that `_step` reads, other than its arguments and the values of `variables`."""
        if not (described := self.forward.likeness()):
            return None
        places = {id(variable): place for place, variable in enumerate(self.variables)}
        groups = [*(group for _, group in self.optimizers), *self.masks]
        parts = (
            strategy,
            self.objective.likeness,
            self.optimizer_settings,
            [plain_attributes(optimizer) for optimizer, _ in self.optimizers],
            [[places[id(variable)] for variable in group] for group in groups],
            self.augmenter and (self.augmenter.shape, self.augmenter.white),
        )
        return f"{described} {parts}"

    def _gradients(self, x: Any, batch: dict[str, Any], share: float, penalized: bool) -> tuple[Any, Any]:
        """Of a batch or of a shard, which is that `share` of one. Then its loss and its outputs."""
        inputs = as_inputs(primitives.gather(x, batch["rows"]), pair=len(batch["rows"].shape) == 2)
        for side, images in enumerate(inputs):
            drawn = {key[2:]: value for key, value in batch.items() if key.startswith(f"{side}_")}
            inputs[side] = self.augmenter.apply(images, drawn) if self.augmenter else keras.ops.cast(images, "float32")

        def total_loss() -> tuple[Any, Any]:
            output, logits, added = self.forward(inputs, training=True)
            loss = share * self.objective(batch["y"], output, logits, batch.get("weights"))
            penalties = [each.regularizer(each) for each in self.trained if each.regularizer and penalized]
            return sum([share * each for each in added] + penalties, loss), (loss, output)

        return primitives.gradients(total_loss, self.trained, self.forward.variables)

    def _sharded_gradients(self, shards: int, x: Any, batch: dict[str, Any]) -> tuple[Any, Any]:
        size, found = self.batches.batch_size, []
        with _updated_in_turns(self.forward.moving_norms, shards):
            for start, stop in pairwise(size * number // shards for number in range(shards + 1)):
                shard = {key: values[start:stop] for key, values in batch.items() if key != "rate"}
                found.append(self._gradients(x, shard, (stop - start) / size, penalized=start == 0))
        gradients, results = zip(*found, strict=True)
        losses, outputs = zip(*results, strict=True)
        return [primitives.total(each) for each in zip(*gradients, strict=True)], (
            sum(losses),
            keras.ops.concatenate(outputs),
        )

    def _step(self, shards: int, x: Any, batch: dict[str, Any]) -> tuple[Any, Any]:
        if shards == 1:
            gradients, results = self._gradients(x, batch, 1.0, penalized=True)
        else:
            gradients, results = self._sharded_gradients(shards, x, batch)
        if "rate" in batch:
            self.optimizer.learning_rate = batch["rate"]
        for optimizer, group in self.optimizers:
            optimizer.apply(gradients[: len(group)], group)
            gradients = gradients[len(group) :]
        self.apply_masks()
        return results

    def apply_masks(self) -> None:
        for kernel, mask in self.masks:
            kernel.assign(kernel * mask)

    def run(self, step: int, most: int) -> tuple[Chunk, np.ndarray, np.ndarray]:
        """Train on up to `most` steps from `step` on. Returns them, each one's loss, and the outputs."""
        chunk = self.batches.chunk(step, min(most, self.capacity))
        per_step = dict(chunk.per_step)
        if self.rates:
            per_step["rate"] = self.rates(np.arange(step, step + chunk.steps)).astype(np.float32)
        if self.augmenter:
            sides = per_step["rows"].ndim - 1
            drawn = self.augmenter.draw(step * self.batches.batch_size * sides, per_step["rows"].size)
            for key, values in drawn.items():
                by_side = values.reshape(chunk.steps, chunk.batch_size, sides, *values.shape[1:])
                per_step |= {f"{side}_{key}": by_side[:, :, side] for side in range(sides)}
        padded = {key: np.zeros((self.capacity, *a.shape[1:]), a.dtype) for key, a in per_step.items()}
        for key, values in per_step.items():
            padded[key][: chunk.steps] = values
        if self._resident[0] is not chunk.x:
            self._resident = chunk.x, primitives.to_device(chunk.x)
        losses, outputs = self._loop(chunk.batch_size)(self._resident[1], padded, chunk.steps)
        return chunk, losses, outputs

    def release(self) -> None:
        """Free the data now. The loops refer back to the learner, which would leave that to the garbage collector."""
        self._loops.clear()
        self._resident = None, None

    def rate(self) -> float:
        return float(self.optimizer.learning_rate.numpy())

    def penalty(self) -> float:
        return sum(float(variable.regularizer(variable)) for variable in self.trained if variable.regularizer)

    def finalize(self) -> None:
        """Put the averaged weights, if the optimizer keeps any, in place of the last ones."""
        for optimizer, group in self.optimizers:
            optimizer.finalize_variable_values(group)
        self.apply_masks()

    @contextmanager
    def final_weights(self) -> Iterator[None]:
        """Inside the block the model is as it would be saved now."""
        if not self.optimizer.use_ema:
            yield
            return
        before = [variable.numpy() for variable in self.trained]
        self.finalize()
        try:
            yield
        finally:
            for variable, value in zip(self.trained, before, strict=True):
                variable.assign(value)
