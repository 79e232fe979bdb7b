"""The compiled loop on TensorFlow."""

from collections import OrderedDict
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from zoo.backend import tf
from zoo.processes import environment

Step = Callable[[Any, dict[str, Any]], tuple[Any, Any]]
Likeness = Callable[[], str | None]

_MOST_GRAPHS_KEPT = 16

gather = tf.gather
add_bias = tf.nn.bias_add
to_device = tf.convert_to_tensor


def on_cpu() -> bool:
    return not tf.config.list_physical_devices("GPU")


def batch_norm(layer: Any, x: Any) -> Any:
    """A `BatchNormalization` layer's training pass as one kernel."""
    channels = x.shape[-1]
    gamma = layer.gamma.value if layer.scale else tf.ones(channels)
    beta = layer.beta.value if layer.center else tf.zeros(channels)
    y, mean, variance = tf.compat.v1.nn.fused_batch_norm(x, gamma, beta, epsilon=layer.epsilon)
    count = tf.cast(tf.size(x) // channels, tf.float32)
    variance *= tf.maximum(count - 1, 1) / count  # The kernel's variance is unbiased, and Keras's is not.
    for moving, current in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
        moving.assign(moving * layer.momentum + current * (1 - layer.momentum))
    return y


def dropout(layer: Any, x: Any) -> Any:
    """A `Dropout` layer's training pass for XLA, whose own generator takes longer than the rest of a dense step.

    Each value's fate is a hash (MurmurHash3's finalizer) of its place and of the layer's seed state.
    """

    def mixed(bits: Any) -> Any:
        for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
            bits = tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, np.uint32(shift))) * np.uint32(factor)
        return bits

    seed, count = tf.unstack(tf.cast(layer.seed_generator.next(), tf.uint32))
    places = tf.reshape(tf.cast(tf.range(tf.size(x)), tf.uint32), tf.shape(x))
    bits = mixed(mixed(places + seed) + mixed(mixed(count) + seed))
    return tf.where(bits >= np.uint32(layer.rate * 2**32), x / (1 - layer.rate), tf.zeros_like(x))


def gradients(objective: Callable[[], tuple[Any, Any]], variables: list[Any], _state: list[Any]) -> tuple[Any, Any]:
    with tf.GradientTape() as tape:
        total, extras = objective()
    return tape.gradient(total, [variable.value for variable in variables]), extras


_kept: OrderedDict[str, tuple[Any, list[Any]]] = OrderedDict()


def _traced(function: Any, specs: list[Any], state: list[Any], likeness: str | None) -> Callable[..., list[np.ndarray]]:
    """The function's graph on the variables `state`. An earlier graph of the same likeness serves again, which also
    bounds memory: TensorFlow never frees what XLA has compiled."""
    key, handles = f"{likeness} {specs}", [variable.value.handle for variable in state]
    if key in _kept:
        graph, sources = _kept.pop(key)
    else:
        graph, places = function.get_concrete_function(*specs), {id(each): place for place, each in enumerate(handles)}
        sources = [places.get(id(captured), captured) for captured in graph.captured_inputs]
    if likeness and all(isinstance(source, int) or source.dtype != tf.resource for source in sources):
        _kept[key] = graph, sources
    if len(_kept) > _MOST_GRAPHS_KEPT:
        _kept.popitem(last=False)

    def call(*arguments: Any) -> list[np.ndarray]:
        tensors = [tf.convert_to_tensor(each) for each in tf.nest.flatten(arguments)]
        captured = [state[source].value.handle if isinstance(source, int) else source for source in sources]
        return [result.numpy() for result in graph._call_flat(tensors, captured)]

    return call


def _tuned_xla() -> AbstractContextManager[None]:
    """Without its YNNPACK fusions, XLA runs a small dense step 15% faster. It reads its flags once, on first use,
    and aborts on one that it does not know, so this is only for the release that it was measured on."""
    flags = {"XLA_FLAGS": "--xla_cpu_experimental_ynn_fusion_type="} if tf.__version__.startswith("2.22.") else {}
    return environment(**flags)


def _open_spec(array: Any, open_axes: int) -> Any:
    return tf.TensorSpec([None] * open_axes + list(array.shape[open_axes:]), array.dtype)


def compile_loop(
    step: Step, state: list[Any], likeness: Likeness, *, xla: bool, fixed_batch: bool
) -> Callable[..., Any]:
    """A function `(x, per_step, count)` that runs the first `count` steps, and returns losses and outputs.

    With `fixed_batch` there is one graph for each batch size: slower to make, and quicker to run.
    """

    def loop(x: Any, per_step: dict[str, Any], count: Any) -> list[Any]:
        def body(index: Any, *collected: Any) -> list[Any]:
            results = step(x, {key: values[index] for key, values in per_step.items()})
            return [
                index + 1,
                *(array.write(index, each) for array, each in zip(collected, results, strict=True)),
            ]

        size = per_step["rows"].shape[0] if xla else count
        start = [0, tf.TensorArray(tf.float32, size), tf.TensorArray(tf.float32, size)]
        return [array.stack() for array in tf.while_loop(lambda index, *_: index < count, body, start)[1:]]

    function = tf.function(loop, jit_compile=xla, autograph=False)
    graphs: dict[int, Any] = {}

    def run(x: Any, per_step: dict[str, np.ndarray], count: int) -> list[np.ndarray]:
        key = per_step["rows"].shape[1] if fixed_batch else 0
        if key not in graphs:
            specs = {
                name: tf.TensorSpec([len(a), *([key or None] if a.ndim > 1 else []), *a.shape[2:]], a.dtype)
                for name, a in per_step.items()
            }
            graphs[key] = _traced(function, [_open_spec(x, 1), specs, tf.TensorSpec([], tf.int32)], state, likeness())
        with _tuned_xla():
            return [result[:count] for result in graphs[key](x, per_step, np.int32(count))]

    return run


def compile_function(
    function: Callable[..., Any], state: list[Any], likeness: Likeness
) -> Callable[..., list[np.ndarray]]:
    """Compile a function of batches that changes no variable."""
    graphs: list[Any] = []

    def run(*arrays: np.ndarray) -> list[np.ndarray]:
        if not graphs:
            specs = [_open_spec(array, 1) for array in arrays]
            graphs.append(_traced(tf.function(function, autograph=False), specs, state, likeness()))
        return graphs[0](*arrays)

    return run
