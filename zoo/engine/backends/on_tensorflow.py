"""The operations of a step on TensorFlow."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from zoo._utils.libraries import import_library, keras, tf
from zoo.engine.backends import tensorflow_loops

compile_loop = tensorflow_loops.compile_loop
compile_function = tensorflow_loops.compile_function
add_bias = tf.nn.bias_add


def gather(values: Any, indices: Any, axis: int = 0) -> Any:
    return tf.gather(values, indices, axis=axis)


def _gpus() -> list[dict[str, Any]]:
    return [tf.config.experimental.get_device_details(each) for each in tf.config.get_visible_devices("GPU")]


def on_cpu() -> bool:
    return not tf.config.get_visible_devices("GPU")


def gpu_names() -> list[str]:
    return [each.get("device_name", "GPU") for each in _gpus()]


def gpu_has_bfloat16() -> bool:
    """NVIDIA's have had it since Ampere."""
    return all(each.get("compute_capability", (0, 0)) >= (8, 0) for each in _gpus())


@contextmanager
def repeatable() -> Iterator[None]:
    """Inside the block a GPU adds in a fixed order. Left on, that would make the user's unseeded random calls fail."""
    config = import_library("tensorflow.python.framework.config")
    is_ours_to_set = not (on_cpu() or config.is_op_determinism_enabled())
    if is_ours_to_set:
        config.enable_op_determinism()
    try:
        yield
    finally:
        if is_ours_to_set:
            config.disable_op_determinism()


def to_device(x: np.ndarray) -> Any:
    """The rows are padded to a round number, since XLA compiles anew for each shape and folds differ by a row."""
    if x.dtype.itemsize == 1 and not on_cpu():  # A GPU cannot gather bytes. float16 holds each one exactly.
        x = x.astype(np.float16)
    stride = 2 ** max(len(x).bit_length() - 6, 0)
    shape = (-(-len(x) // stride) * stride, *x.shape[1:])
    # NumPy's large pages fill ten times as fast as TensorFlow's own memory, which must start at a multiple of 64.
    memory = np.zeros(math.prod(shape) * x.itemsize + 64, np.uint8)
    start = -memory.ctypes.data % 64
    padded = memory[start : start + len(memory) - 64].view(x.dtype).reshape(shape)
    padded[: len(x)] = x
    return tf.identity(tf.experimental.dlpack.from_dlpack(padded.__dlpack__()))


def fused_update(optimizer: Any) -> Callable[..., None] | None:
    """Adam's `update_step` as one kernel. Keras's twenty operations a weight are much of a small model's step."""

    def update_step(gradient: Any, variable: Any, rate: Any) -> None:
        index, step = optimizer._get_variable_index(variable), tf.cast(optimizer.iterations + 1, tf.float32)
        betas = float(optimizer.beta_1), float(optimizer.beta_2)
        m, v = (each[index].value for each in (optimizer._momentums, optimizer._velocities))
        if isinstance(gradient, tf.IndexedSlices):
            # An embedding's. Keras squares each look-up's part by itself, so the parts go into the averages here.
            for average, values, beta in ((m, gradient.values, betas[0]), (v, tf.square(gradient.values), betas[1])):
                average.scatter_add(tf.IndexedSlices(values * ((1 - beta) / beta), gradient.indices))
            gradient = tf.zeros_like(variable)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle, m=m.handle, v=v.handle,
            beta1_power=tf.pow(betas[0], step), beta2_power=tf.pow(betas[1], step), beta1=betas[0], beta2=betas[1],
            lr=tf.cast(rate, tf.float32), epsilon=optimizer.epsilon, grad=gradient,
        )  # fmt: skip

    if type(optimizer) not in (keras.optimizers.Adam, keras.optimizers.AdamW) or optimizer.amsgrad:
        return None
    has_plain_betas = all(isinstance(beta, float) and beta > 0 for beta in (optimizer.beta_1, optimizer.beta_2))
    is_float32 = all(getattr(momentum, "dtype", None) == "float32" for momentum in optimizer._momentums)
    return update_step if has_plain_betas and is_float32 else None


def batch_norm(layer: Any, x: Any) -> Any:
    """A `BatchNormalization` layer's training pass as one kernel."""
    channels = x.shape[-1]
    gamma = layer.gamma.value if layer.scale else tf.ones(channels)
    beta = layer.beta.value if layer.center else tf.zeros(channels)
    y, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
        x=x, scale=gamma, offset=beta, mean=[], variance=[], epsilon=layer.epsilon
    )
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


def gradients(objective: Callable[[], tuple[Any, Any]], variables: list[Any], state: list[Any]) -> tuple[Any, Any]:
    with tf.GradientTape() as tape:
        loss, extras = objective()
    return tape.gradient(loss, [variable.value for variable in variables]), extras
