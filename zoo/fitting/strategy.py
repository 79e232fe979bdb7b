"""How a stage's steps are compiled. Each choice is a rule and not a timing, so that runs repeat."""

import math
import os
from dataclasses import dataclass

from zoo import machine
from zoo.backend import keras
from zoo.fitting.forward import Forward, PlainForward
from zoo.fitting.primitives import primitives
from zoo.recipe.fit import Fit

STEPS_THAT_REPAY_XLA = 1500
STEPS_THAT_REPAY_SHARDS = 400
_STEPS_THAT_REPAY_A_SECOND_GRAPH = 1000
_MOST_WEIGHTS_TO_SHARD, _LEAST_IN_A_SHARD, _MOST_SHARDS = 2_000_000, 16, 4


@dataclass(frozen=True)
class Strategy:
    """The default is the quickest to compile, and takes batches of any size."""

    xla: bool = False
    shards: int = 1
    """The parts of a batch whose gradients are taken side by side."""
    fixed_batch: bool = False

    @property
    def threads(self) -> int:
        """How many of its own the loop gets. With none it runs on the process's."""
        return self.shards if self.shards > 1 and _on_onednn() else 0


def uses_bfloat16(fit: Fit) -> bool:
    return fit.precision == "bfloat16" or (fit.precision == "auto" and machine.has_bfloat16() and _on_onednn())


def _on_onednn() -> bool:
    return keras.backend.backend() == "tensorflow" and primitives.on_cpu()


def _convolves(forward: Forward) -> bool:
    return any(len(weight.shape) > 2 for step in forward.graph.steps for weight in step.weights)


def _suits_xla(fit: Fit, forward: Forward) -> bool:
    """XLA's CPU convolutions are slower than oneDNN's."""
    return not fit.augment.resamples and (forward.as_product or not (_convolves(forward) and primitives.on_cpu()))


def _shards_for_cores(fit: Fit, forward: Forward, batch_size: int) -> int:
    """One shard a core, for a small CNN. Many cores are better shared within each operation."""
    cores = min(machine.cores(), int(os.environ.get("TF_NUM_INTRAOP_THREADS") or 0) or machine.cores())
    shards = min(cores, _MOST_SHARDS, batch_size // _LEAST_IN_A_SHARD)
    is_small = sum(math.prod(variable.shape) for variable in forward.variables) <= _MOST_WEIGHTS_TO_SHARD
    is_allowed = fit.shards == "cores" or not forward.moving_norms
    return shards if _on_onednn() and _convolves(forward) and is_small and is_allowed and 2 * shards >= cores else 1


def strategy_for(fit: Fit, forward: Forward | PlainForward, batch_size: int, steps: int) -> Strategy:
    """For the full batches. An epoch's last, smaller one gets the default."""
    shards = min(fit.shards, batch_size) if isinstance(fit.shards, int) else 1
    xla = isinstance(forward, Forward) and shards == 1 and steps >= STEPS_THAT_REPAY_XLA and _suits_xla(fit, forward)
    if isinstance(forward, Forward) and isinstance(fit.shards, str) and steps >= STEPS_THAT_REPAY_SHARDS and not xla:
        shards = _shards_for_cores(fit, forward, batch_size)
    return Strategy(xla, shards, fixed_batch=xla or shards > 1 or steps >= _STEPS_THAT_REPAY_A_SECOND_GRAPH)
