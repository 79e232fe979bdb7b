"""Running a training step over chunks of batches, as a compiled loop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zoo._utils.libraries import keras
from zoo.engine.backends.chosen import backend
from zoo.engine.backends.protocol import Loop, Strategy
from zoo.engine.batches import Batches, Chunk
from zoo.engine.forward import GraphForward
from zoo.engine.step import TrainingStep


@dataclass(kw_only=True)
class Learner:
    model: keras.Model
    step: TrainingStep
    batches: Batches
    strategy: Strategy
    total_steps: int
    capacity: int
    """The most steps in one call. Chunks are padded to it, so that the loop is compiled once."""
    rates: Callable[[np.ndarray], np.ndarray] | None = None

    def __post_init__(self) -> None:
        step = self.step
        self.optimizer, self.trained = step.optimizers[0][0], step.trained
        slots = [variable for optimizer, _ in step.optimizers for variable in optimizer.variables]
        self.own_variables = [*slots, *(mask for _, mask in step.masks)]
        self.variables = [*step.forward.variables, step.objective.units, *self.own_variables]
        if isinstance(step.forward, GraphForward):
            step.forward.under_xla = self.strategy.xla
        self._loops: dict[Strategy, Loop] = {}
        self._resident: tuple[Any, Any] = None, None

    def _loop(self, batch_size: int) -> Loop:
        strategy = self.strategy if batch_size == self.batches.batch_size else Strategy()
        if strategy not in self._loops:
            step = replace(self.step, shards=strategy.shards)
            self._loops[strategy] = backend.compile_loop(step, self.variables, strategy)
        return self._loops[strategy]

    def run(self, step: int, most: int) -> tuple[Chunk, np.ndarray, np.ndarray]:
        """Train on up to `most` steps from `step` on. Returns them, each one's loss, and the outputs."""
        chunk = self.batches.chunk(step, min(most, self.capacity))
        per_step = dict(chunk.per_step)
        if self.rates:
            per_step["rate"] = self.rates(np.arange(step, step + chunk.steps)).astype(np.float32)
        if augmenter := self.step.augmenter:
            sides = per_step["rows"].shape[2]
            drawn = augmenter.draw(step * self.batches.batch_size * sides, per_step["rows"].size)
            for key, values in drawn.items():
                by_side = values.reshape(chunk.steps, chunk.batch_size, sides, *values.shape[1:])
                per_step |= {f"{side}_{key}": by_side[:, :, side] for side in range(sides)}
        padded = {key: np.zeros((self.capacity, *a.shape[1:]), a.dtype) for key, a in per_step.items()}
        for key, values in per_step.items():
            padded[key][: chunk.steps] = values
        if self._resident[0] is not chunk.x:
            self._resident = chunk.x, backend.to_device(chunk.x)
        losses, outputs = self._loop(chunk.batch_size)(self._resident[1], padded, chunk.steps)
        return chunk, losses, outputs

    def release(self) -> None:
        """Free the data now, and not when the garbage collector comes by."""
        self._loops.clear()
        self._resident = None, None

    def rate(self) -> float:
        return float(self.optimizer.learning_rate.numpy())

    def penalty(self) -> float:
        return sum(float(variable.regularizer(variable)) for variable in self.trained if variable.regularizer)

    def finalize(self) -> None:
        """Put the averaged weights, if the optimizer keeps any, in place of the last ones."""
        for optimizer, group in self.step.optimizers:
            optimizer.finalize_variable_values(group)
        self.step.apply_masks()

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
