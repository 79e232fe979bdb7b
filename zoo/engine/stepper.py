"""Running a step over a chunk of batches, in a compiled loop."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from zoo.engine.backends.chosen import backend
from zoo.engine.backends.protocol import Loop, Strategy
from zoo.engine.batches import Chunk
from zoo.engine.parts import Parts
from zoo.engine.step import ScoringStep


class Stepper:
    def __init__(self, step: ScoringStep, strategy: Strategy, batch_size: int, capacity: int) -> None:
        """`strategy` is for batches of `batch_size`. Chunks are padded to `capacity` steps, so it is compiled once."""
        self.step, self.strategy, self.batch_size, self.capacity = step, strategy, batch_size, capacity
        self._loops: dict[tuple[Strategy, int | None], Loop] = {}
        self._resident: tuple[Any, Any] = None, None
        self.meanwhile: Callable[[], None] | None = None
        """Work to do while the first chunk waits for the compiler."""

    def _loop(self, batch_size: int) -> Loop:
        strategy = self.strategy if batch_size == self.batch_size else self.strategy.for_other_sizes()
        key = strategy, batch_size if strategy.fixed_batch else None
        if key not in self._loops:
            shards = Parts(strategy.shards, self.step.loss.is_mean)
            step = replace(self.step, parts=shards) if shards.count > 1 else self.step
            self._loops[key] = backend.compile_loop(step, step.variables, strategy)
        return self._loops[key]

    def run(self, chunk: Chunk) -> list[np.ndarray]:
        """Each step's loss, and its outputs."""
        padded = {key: np.zeros((self.capacity, *a.shape[1:]), a.dtype) for key, a in chunk.per_step.items()}
        for key, values in chunk.per_step.items():
            padded[key][: chunk.steps] = values
        if self._resident[0] is not chunk.data:
            self._resident = chunk.data, [backend.to_device(each) for each in chunk.data]
        self.step.loss.forward.under_xla = self.strategy.xla  # Here, since a stepper may give XLA up.
        meanwhile, self.meanwhile = self.meanwhile, None
        return self._loop(chunk.batch_size)(self._resident[1], padded, chunk.steps, meanwhile)

    def release(self) -> None:
        """Free the data now, and not when the garbage collector comes by."""
        self._loops.clear()
        self._resident = None, None
