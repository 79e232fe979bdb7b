"""Compiling on TensorFlow: the loop of steps, and the reuse of earlier compiled code."""

import math
from collections import OrderedDict
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np

from zoo._utils.libraries import tf
from zoo._utils.processes import environment
from zoo._utils.threads import beside
from zoo.engine.backends.cache_key import cache_key
from zoo.engine.backends.protocol import Loop, StepFunction, Strategy, XlaRefuses
from zoo.engine.backends.side_by_side import SideBySide

type Runner = Callable[[list[Any], list[Any]], list[np.ndarray]]

_LOST_UNDER_XLA = {"Assert", "CheckNumerics", "PrintV2"}
_MOST_GRAPHS_KEPT = 16


_MOST_VALUES_KEPT = 40_000_000  # Kept code keeps its first variables alive.
_kept: OrderedDict[str, tuple[Runner, int]] = OrderedDict()


def _operations(graph: Any) -> set[str]:
    return {node.op for function in graph.as_graph_def().library.function for node in function.node_def}


def _runner(function: Any, specs: list[Any], state: list[Any], key: str | None, threads: int = 0) -> Runner:
    """Call it with flat arguments and with `state`. An earlier one with the same key serves again, which also
    bounds memory: TensorFlow never frees what XLA has compiled."""
    if key and (key := f"{key} {specs}") in _kept:
        _kept.move_to_end(key)
        return _kept[key][0]
    traced = function.get_concrete_function(*specs)
    if function._jit_compile and (lost := _LOST_UNDER_XLA & _operations(traced.graph)):
        raise XlaRefuses(f"it would leave out {lost}")
    places = {id(variable.value.handle): place for place, variable in enumerate(state)}
    sources = [places.get(id(captured), captured) for captured in traced.captured_inputs]
    is_whole = all(isinstance(source, int) or source.dtype != tf.resource for source in sources)

    def run(arguments: list[Any], state: list[Any]) -> list[np.ndarray]:
        captured = [state[source].value.handle if isinstance(source, int) else source for source in sources]
        return [result.numpy() for result in traced._call_flat(list(map(tf.convert_to_tensor, arguments)), captured)]

    runner = SideBySide(traced, sources, state, threads) if threads and is_whole else run
    if key and is_whole and (values := sum(math.prod(variable.shape) for variable in state)) <= _MOST_VALUES_KEPT:
        _kept[key] = runner, values
    while len(_kept) > _MOST_GRAPHS_KEPT or sum(values for _, values in _kept.values()) > _MOST_VALUES_KEPT:
        _kept.popitem(last=False)
    return runner


def _tuned_xla() -> AbstractContextManager[None]:
    """Without its YNNPACK fusions, XLA runs a small dense step 15% faster. It reads its flags once, on first use,
    and aborts on one that it does not know, so this is only for the release that it was measured on."""
    flags = {"XLA_FLAGS": "--xla_cpu_experimental_ynn_fusion_type="} if tf.__version__.startswith("2.22.") else {}
    return environment(**flags)


def _spec(array: Any, open_axis: int | None) -> Any:
    return tf.TensorSpec([None if axis == open_axis else side for axis, side in enumerate(array.shape)], array.dtype)


def compile_loop(step: StepFunction, state: list[Any], strategy: Strategy) -> Loop:

    def loop(data: Any, per_step: dict[str, Any], count: Any) -> list[Any]:
        def body(index: Any, *collected: Any) -> list[Any]:
            results = step(data, {key: values[index] for key, values in per_step.items()})
            return [
                index + 1,
                *(
                    array.write(index, tf.cast(each, tf.float32))
                    for array, each in zip(collected, results, strict=True)
                ),
            ]

        size = per_step["rows"].shape[0] if strategy.xla else count
        start = [0, tf.TensorArray(tf.float32, size), tf.TensorArray(tf.float32, size)]
        at_once = 1 if strategy.in_lockstep else 10
        ended = tf.while_loop(lambda index, *_: index < count, body, start, parallel_iterations=at_once)
        return [array.stack() for array in ended[1:]]

    runners: list[Runner] = []

    def run(
        data: Any, per_step: dict[str, np.ndarray], count: int, meanwhile: Callable[[], None] | None
    ) -> list[np.ndarray]:
        if not runners:
            specs = {name: _spec(array, None if strategy.fixed_batch else 1) for name, array in per_step.items()}
            function = tf.function(loop, jit_compile=strategy.xla, autograph=False)
            signature = [[_spec(each, 0) for each in data], specs, tf.TensorSpec([], tf.int32)]
            runners.append(_runner(function, signature, state, cache_key(loop, state), strategy.threads))
        call = partial(runners[0], tf.nest.flatten([data, per_step, np.int32(count)]), state)
        with _tuned_xla():
            return [result[:count] for result in (beside(meanwhile, call) if meanwhile else call())]

    return run


def compile_function(function: Callable[..., Any], state: list[Any]) -> Callable[..., list[np.ndarray]]:
    """Compile a function of batches that changes no variable."""
    runners: list[Runner] = []

    def run(*arrays: np.ndarray) -> list[np.ndarray]:
        if not runners:
            specs = [_spec(array, 0) for array in arrays]
            runners.append(_runner(tf.function(function, autograph=False), specs, state, cache_key(function, state)))
        with _tuned_xla():
            return runners[0](list(arrays), state)

    return run
