"""The compiled loop on TensorFlow."""

import math
from collections import OrderedDict
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from zoo.backend import keras, tf
from zoo.fitting.side_by_side import SideBySide
from zoo.processes import environment

Step = Callable[[Any, dict[str, Any]], tuple[Any, Any]]
Runner = Callable[[list[Any], list[Any]], list[np.ndarray]]

_MOST_GRAPHS_KEPT = 16

gather = tf.gather
add_bias = tf.nn.bias_add


def total(gradients: Any) -> Any:
    return None if gradients[0] is None else tf.add_n(list(gradients))


def on_cpu() -> bool:
    return not tf.config.list_physical_devices("GPU")


def to_device(x: np.ndarray) -> Any:
    """The rows are padded to a round number, since XLA compiles anew for each shape and folds differ by a row."""
    stride = 2 ** max(len(x).bit_length() - 6, 0)
    shape = (-(-len(x) // stride) * stride, *x.shape[1:])
    # NumPy's large pages fill ten times as fast as TensorFlow's own memory, which must start at a multiple of 64.
    memory = np.zeros(math.prod(shape) * x.itemsize + 64, np.uint8)
    start = -memory.ctypes.data % 64
    padded = memory[start : start + len(memory) - 64].view(x.dtype).reshape(shape)
    padded[: len(x)] = x
    return tf.identity(tf.experimental.dlpack.from_dlpack(padded.__dlpack__()))


def fuse_update(optimizer: Any) -> None:
    """Give Adam its update as one kernel. Keras's twenty operations a weight are much of a small model's step."""

    def update_step(gradient: Any, variable: Any, rate: Any) -> None:
        index, step = optimizer._get_variable_index(variable), tf.cast(optimizer.iterations + 1, tf.float32)
        betas = float(optimizer.beta_1), float(optimizer.beta_2)
        m, v = (each[index].value.handle for each in (optimizer._momentums, optimizer._velocities))
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle, m=m, v=v,
            beta1_power=tf.pow(betas[0], step), beta2_power=tf.pow(betas[1], step), beta1=betas[0], beta2=betas[1],
            lr=rate, epsilon=optimizer.epsilon, grad=tf.convert_to_tensor(gradient),
        )  # fmt: skip

    is_adam = type(optimizer) in (keras.optimizers.Adam, keras.optimizers.AdamW) and not optimizer.amsgrad
    if is_adam and all(momentum.dtype == "float32" for momentum in optimizer._momentums):
        optimizer.update_step = update_step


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
        loss, extras = objective()
    return tape.gradient(loss, [variable.value for variable in variables]), extras


_kept: OrderedDict[str, Runner] = OrderedDict()


def _runner(function: Any, specs: list[Any], state: list[Any], likeness: str | None, shards: int = 1) -> Runner:
    """Call it with flat arguments and with `state`. An earlier one of the same likeness serves again, which also
    bounds memory: TensorFlow never frees what XLA has compiled."""
    if (key := f"{likeness} {specs}") in _kept:
        _kept.move_to_end(key)
        return _kept[key]
    traced = function.get_concrete_function(*specs)
    places = {id(variable.value.handle): place for place, variable in enumerate(state)}
    sources = [places.get(id(captured), captured) for captured in traced.captured_inputs]
    is_whole = all(isinstance(source, int) or source.dtype != tf.resource for source in sources)

    def run(arguments: list[Any], state: list[Any]) -> list[np.ndarray]:
        captured = [state[source].value.handle if isinstance(source, int) else source for source in sources]
        return [result.numpy() for result in traced._call_flat(list(map(tf.convert_to_tensor, arguments)), captured)]

    runner = SideBySide(traced, sources, state, shards) if shards > 1 and is_whole and on_cpu() else run
    if likeness and is_whole:
        _kept[key] = runner
    if len(_kept) > _MOST_GRAPHS_KEPT:
        _kept.popitem(last=False)
    return runner


def _tuned_xla() -> AbstractContextManager[None]:
    """Without its YNNPACK fusions, XLA runs a small dense step 15% faster. It reads its flags once, on first use,
    and aborts on one that it does not know, so this is only for the release that it was measured on."""
    flags = {"XLA_FLAGS": "--xla_cpu_experimental_ynn_fusion_type="} if tf.__version__.startswith("2.22.") else {}
    return environment(**flags)


def _spec(array: Any, open_axis: int | None) -> Any:
    return tf.TensorSpec([None if axis == open_axis else side for axis, side in enumerate(array.shape)], array.dtype)


def compile_loop(step: Step, state: list[Any], likeness: str | None, strategy: Any) -> Callable[..., Any]:
    """A function `(x, per_step, count)` that runs the first `count` steps, and returns losses and outputs."""

    def loop(x: Any, per_step: dict[str, Any], count: Any) -> list[Any]:
        def body(index: Any, *collected: Any) -> list[Any]:
            results = step(x, {key: values[index] for key, values in per_step.items()})
            return [
                index + 1,
                *(array.write(index, each) for array, each in zip(collected, results, strict=True)),
            ]

        size = per_step["rows"].shape[0] if strategy.xla else count
        start = [0, tf.TensorArray(tf.float32, size), tf.TensorArray(tf.float32, size)]
        return [array.stack() for array in tf.while_loop(lambda index, *_: index < count, body, start)[1:]]

    runners: list[Runner] = []

    def run(x: Any, per_step: dict[str, np.ndarray], count: int) -> list[np.ndarray]:
        if not runners:
            specs = {name: _spec(array, None if strategy.fixed_batch else 1) for name, array in per_step.items()}
            function = tf.function(loop, jit_compile=strategy.xla, autograph=False)
            signature = [_spec(x, 0), specs, tf.TensorSpec([], tf.int32)]
            runners.append(_runner(function, signature, state, likeness, strategy.shards))
        with _tuned_xla():
            return [result[:count] for result in runners[0](tf.nest.flatten([x, per_step, np.int32(count)]), state)]

    return run


def compile_function(
    function: Callable[..., Any], state: list[Any], likeness: Callable[[], str | None]
) -> Callable[..., list[np.ndarray]]:
    """Compile a function of batches that changes no variable."""
    runners: list[Runner] = []

    def run(*arrays: np.ndarray) -> list[np.ndarray]:
        if not runners:
            specs = [_spec(array, 0) for array in arrays]
            runners.append(_runner(tf.function(function, autograph=False), specs, state, likeness()))
        return runners[0](list(arrays), state)

    return run
