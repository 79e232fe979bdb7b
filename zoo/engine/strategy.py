"""How a stage's steps are compiled. Each choice is a rule and not a timing, so that runs repeat."""

import math

from zoo._utils import machine
from zoo._utils.libraries import keras, uses_onednn
from zoo.config.fit import Fit
from zoo.engine.backends.chosen import backend
from zoo.engine.backends.protocol import Strategy
from zoo.engine.cpu.switch import rewrites_are_on
from zoo.engine.forward import Forward, GraphForward

STEPS_THAT_REPAY_XLA = 1500
STEPS_THAT_REPAY_SHARDS = 400
_STEPS_THAT_REPAY_A_SECOND_GRAPH = 1000
_MOST_WEIGHTS_TO_SHARD, _LEAST_IN_A_SHARD, _MOST_SHARDS = 2_000_000, 16, 4


def uses_bfloat16(fit: Fit) -> bool:
    return fit.precision == "bfloat16" or (fit.precision == "auto" and _is_bfloat16_quick())


def _is_bfloat16_quick() -> bool:
    """Only oneDNN uses the CPU's instructions for it. Without them it costs four times as much as float32."""
    return machine.has_bfloat16() and _on_tensorflows_cpu() and uses_onednn()


def _on_tensorflows_cpu() -> bool:
    return keras.backend.backend() == "tensorflow" and backend.on_cpu()


def _suits_xla(fit: Fit, forward: GraphForward) -> bool:
    """XLA's CPU convolutions are slower than oneDNN's, and some layers have no XLA kernels at all."""
    if not all(getattr(step.layer, "supports_jit", True) for step in forward.graph.steps):
        return False
    return not fit.augment.resamples and (forward.as_product or not (forward.convolutions and backend.on_cpu()))


def _shards_for_cores(fit: Fit, forward: GraphForward, batch_size: int) -> int:
    """One shard a core, for a small CNN. Many cores are better shared within each operation."""
    cores = machine.own_cores()
    shards = min(cores, _MOST_SHARDS, batch_size // _LEAST_IN_A_SHARD)
    is_small = sum(math.prod(variable.shape) for variable in forward.variables) <= _MOST_WEIGHTS_TO_SHARD
    is_allowed = fit.shards == "cores" or not forward.moving_norms
    return (
        shards
        if _on_tensorflows_cpu() and forward.convolutions and is_small and is_allowed and 2 * shards >= cores
        else 1
    )


def strategy_for(fit: Fit, forward: Forward, batch_size: int, steps: int) -> Strategy:
    """For the full batches. An epoch's last, smaller one gets the default."""
    shards = min(fit.shards, batch_size) if isinstance(fit.shards, int) else 1
    if not rewrites_are_on():
        return Strategy(shards=shards, fixed_batch=shards > 1)
    xla = False
    if isinstance(forward, GraphForward):
        xla = shards == 1 and steps >= STEPS_THAT_REPAY_XLA and _suits_xla(fit, forward)
        if isinstance(fit.shards, str) and steps >= STEPS_THAT_REPAY_SHARDS and not xla:
            shards = _shards_for_cores(fit, forward, batch_size)
    fixed_batch = xla or shards > 1 or steps >= _STEPS_THAT_REPAY_A_SECOND_GRAPH
    return Strategy(xla, shards, fixed_batch, threads=shards if shards > 1 and _on_tensorflows_cpu() else 0)
