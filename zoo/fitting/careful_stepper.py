"""XLA for code that is not ours: it is tried, and given up where it would fail or hide a fault."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property

import numpy as np

from zoo._utils.libraries import tf, without_native_noise
from zoo.engine.backends.protocol import Variables, XlaRefuses
from zoo.engine.batches import Chunk
from zoo.engine.stepper import Stepper


class CarefulStepper(Stepper):
    """XLA answers a label or an index that is out of range with NaN, where TensorFlow's own kernels name it. So steps
    that end in NaN are taken again the plain way, with whatever result or error `model.fit` would have."""

    def run(self, chunk: Chunk) -> list[np.ndarray]:
        self.batch_size = self.batch_size or chunk.batch_size
        if not self.strategy.xla:
            return super().run(chunk)
        before = [(variable, variable.numpy()) for variable in self._variables]
        try:
            with without_native_noise() if not self._loops else nullcontext():
                results = super().run(chunk)
            if np.isfinite(results[0]).all():
                return results
        except XlaRefuses, tf.errors.OpError:
            pass
        for variable, value in before:
            variable.assign(value)
        self.strategy = replace(self.strategy, xla=False)
        self._loops.clear()
        return super().run(chunk)

    @cached_property
    def _variables(self) -> Variables:
        return self.step.variables
