"""How a stage's steps are compiled. Each choice is a rule and not a timing, so that runs repeat."""

import math

from zoo._utils import machine
from zoo._utils.libraries import uses_onednn
from zoo.engine.backends.chosen import backend, on_tensorflows_cpu
from zoo.engine.backends.protocol import Strategy
from zoo.engine.cpu.switch import rewrites_are_on
from zoo.engine.forward import Forward
from zoo.engine.team import Team

STEPS_THAT_REPAY_XLA = 1500
STEPS_THAT_REPAY_SHARDS = 400
_STEPS_THAT_REPAY_A_SECOND_GRAPH = 1000
_MOST_WEIGHTS_TO_SHARD, _LEAST_IN_A_SHARD, _MOST_SHARDS = 2_000_000, 16, 4


def uses_bfloat16(precision: str) -> bool:
    return precision == "bfloat16" or (precision == "auto" and _is_bfloat16_quick())


def _is_bfloat16_quick() -> bool:
    """On a CPU only oneDNN uses the instructions for it. Without them it costs four times as much as float32."""
    if not backend.on_cpu():
        return backend.gpu_has_bfloat16()
    return machine.has_bfloat16() and on_tensorflows_cpu() and uses_onednn()


def _suits_xla(forward: Forward) -> bool:
    """XLA's CPU convolutions are slower than oneDNN's, and some layers have no XLA kernels at all."""
    has_kernels = all(layer.supports_jit for layer in forward.layers)
    return has_kernels and (forward.as_product or not (forward.convolves and backend.on_cpu()))


def _shards_for_cores(forward: Forward, batch_size: int, may_split_norms: bool) -> int:
    """One shard a core, for a small CNN. Many cores are better shared within each operation."""
    cores = machine.own_cores()
    shards = min(cores, _MOST_SHARDS, batch_size // _LEAST_IN_A_SHARD)
    is_small = sum(math.prod(variable.shape) for variable in forward.variables) <= _MOST_WEIGHTS_TO_SHARD
    is_exact = forward.is_known and (may_split_norms or not forward.moving_norms)
    gains = on_tensorflows_cpu() and forward.convolves and is_small and 2 * shards >= cores
    return shards if is_exact and gains else 1


def strategy_for(
    forward: Forward, batch_size: int, steps: int, team: Team, *, shards: int | str = "auto", allows_xla: bool = True
) -> Strategy:
    """For the full batches. `shards` is as in a recipe."""
    if team.replicas > 1:
        return Strategy(fixed_batch=True, in_lockstep=True)
    count = min(shards, batch_size) if isinstance(shards, int) else 1
    if not rewrites_are_on():
        return Strategy(shards=count, fixed_batch=count > 1)
    xla = allows_xla and count == 1 and steps >= STEPS_THAT_REPAY_XLA and _suits_xla(forward)
    if isinstance(shards, str) and steps >= STEPS_THAT_REPAY_SHARDS and not xla:
        count = _shards_for_cores(forward, batch_size, may_split_norms=shards == "cores")
    fixed_batch = xla or count > 1 or steps >= _STEPS_THAT_REPAY_A_SECOND_GRAPH
    return Strategy(xla, count, fixed_batch, threads=count if count > 1 and on_tensorflows_cpu() else 0)
