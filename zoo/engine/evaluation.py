"""Running a model over examples, in batches."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from zoo._utils import interrupts
from zoo._utils.libraries import keras
from zoo.data.examples import Examples
from zoo.engine.backends.chosen import backend
from zoo.engine.forward import Forward, GraphForward
from zoo.engine.objective import Objective
from zoo.engine.team import ALONE, Team

_VALUES_A_BATCH = 2**21  # Small enough for a layer's output to stay in the CPU's cache.
_VALUES_A_BATCH_ON_A_GPU = 2**25
_MANY_WEIGHTS = 15_000_000
"""They are read and rearranged for each batch, which takes more examples to repay."""


def quick_batch_size(forward: Forward) -> int:
    shapes = [step.output_shape for step in forward.graph.steps] if isinstance(forward, GraphForward) else [(2**15,)]
    widest = max(math.prod(side or 1 for side in shape) for shape in shapes)
    values = _VALUES_A_BATCH if backend.on_cpu() else _VALUES_A_BATCH_ON_A_GPU
    weights = sum(math.prod(variable.shape) for variable in forward.variables)
    least = 16 if weights > _MANY_WEIGHTS else 8
    return int(np.clip(values // widest, least, 8192))


class Evaluator:
    def __init__(self, forward: Forward, objective: Objective | None = None) -> None:
        self.batch_size = quick_batch_size(forward)

        def compute(y: Any, weights: Any, *inputs: Any) -> list[Any]:
            output, logits, *_ = forward([keras.ops.cast(x, "float32") for x in inputs], training=False)
            return [output, objective(y, output, logits, weights)] if objective else [output]

        variables = [*forward.variables, objective.units] if objective else forward.variables
        self._compute = backend.compile_function(compute, variables)

    def stream(self, examples: Examples) -> Iterator[list[np.ndarray]]:
        """For each batch: the outputs and, if there is an objective, the loss."""

        for batch in examples.batches(self.batch_size):
            interrupts.check()
            weights = np.ones(len(batch), np.float32) if batch.weights is None else batch.weights
            yield self._compute(batch.y, weights, *batch.inputs)

    def outputs(self, examples: Examples) -> np.ndarray:
        return np.concatenate([results[0] for results in self.stream(examples)])

    def outputs_and_loss(self, examples: Examples, team: Team = ALONE) -> tuple[np.ndarray, float]:
        """Each of the team's processes takes its share."""
        own = list(self.stream(examples.take(team.own_share(len(examples)))))
        outputs, losses = zip(*(batch for share in team.gathered(own) for batch in share), strict=True)
        return np.concatenate(outputs), float(np.average(losses, weights=[len(each) for each in outputs]))
