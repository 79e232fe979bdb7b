"""A model in training: its step, and the batches that it is fed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from zoo._utils.libraries import keras
from zoo.engine.augment import Augmenter
from zoo.engine.batches import Chunk, Feed
from zoo.engine.step import TrainingStep
from zoo.engine.stepper import Stepper


@dataclass(kw_only=True)
class Learner:
    model: keras.Model
    stepper: Stepper
    batches: Feed
    total_steps: int
    rates: Callable[[np.ndarray], np.ndarray] | None = None
    augmenter: Augmenter | None = None

    def __post_init__(self) -> None:
        assert isinstance(self.stepper.step, TrainingStep)
        self.step = self.stepper.step
        self.optimizer = self.step.optimizers[0][0]

    def run(self, step: int, most: int) -> tuple[Chunk, np.ndarray, np.ndarray]:
        """Train on up to `most` steps from `step` on. Returns them, each one's loss, and the outputs."""
        chunk = self.batches.chunk(step, min(most, self.stepper.capacity))
        if not chunk.steps:
            return chunk, np.empty(0), np.empty(0)
        per_step = dict(chunk.per_step)
        if self.rates:
            per_step["rate"] = self.rates(np.arange(step, step + chunk.steps)).astype(np.float32)
        if self.augmenter:
            sides = per_step["rows"].shape[2]
            drawn = self.augmenter.draw(step * self.batches.batch_size * sides, per_step["rows"].size)
            for key, values in drawn.items():
                by_side = values.reshape(chunk.steps, chunk.batch_size, sides, *values.shape[1:])
                per_step |= {f"{side}_{key}": by_side[:, :, side] for side in range(sides)}
        losses, outputs = self.stepper.run(replace(chunk, per_step=per_step))
        return chunk, losses, outputs

    def rate(self) -> float:
        return float(self.optimizer.learning_rate.numpy())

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
        before = [variable.numpy() for variable in self.step.trained]
        self.finalize()
        try:
            yield
        finally:
            for variable, value in zip(self.step.trained, before, strict=True):
                variable.assign(value)
