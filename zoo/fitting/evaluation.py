"""Running a model over examples, in batches."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from zoo import interrupts
from zoo.backend import keras
from zoo.data.examples import Examples
from zoo.fitting.forward import Forward, PlainForward
from zoo.fitting.objective import Objective
from zoo.fitting.primitives import primitives

_VALUES_A_BATCH = 2**21  # Small enough for a layer's output to stay in the CPU's cache.


def as_inputs(x: Any, pair: bool) -> list[Any]:
    """A batch as the model's list of inputs. The two of a pair lie along the second axis."""
    return [x[:, 0], x[:, 1]] if pair else [x]


class Evaluator:
    def __init__(self, forward: Forward | PlainForward, objective: Objective | None = None) -> None:
        self.pair = False
        shapes = [step.output_shape for step in forward.graph.steps] if isinstance(forward, Forward) else [(2**15,)]
        widest = max(math.prod(side or 1 for side in shape) for shape in shapes)
        self.batch_size = int(np.clip(_VALUES_A_BATCH // widest, 8, 8192))

        def compute(x: Any, y: Any) -> list[Any]:
            output, logits, _ = forward(as_inputs(keras.ops.cast(x, "float32"), self.pair), training=False)
            return [output, objective(y, output, logits)] if objective else [output]

        def likeness() -> str | None:
            described = forward.likeness()
            return described and f"{described} {objective and objective.likeness}"

        variables = [*forward.variables, objective.units] if objective else forward.variables
        self._compute = primitives.compile_function(compute, variables, likeness)

    def stream(self, examples: Examples) -> Iterator[list[np.ndarray]]:
        """For each batch: the outputs and, if there is an objective, the loss."""
        self.pair = examples.rows.ndim == 2
        for batch in examples.batches(self.batch_size):
            interrupts.check()
            yield self._compute(batch.x, batch.y)

    def outputs(self, examples: Examples) -> np.ndarray:
        return np.concatenate([results[0] for results in self.stream(examples)])

    def outputs_and_loss(self, examples: Examples) -> tuple[np.ndarray, float]:
        outputs, losses = zip(*self.stream(examples), strict=True)
        return np.concatenate(outputs), float(np.average(losses, weights=[len(each) for each in outputs]))
