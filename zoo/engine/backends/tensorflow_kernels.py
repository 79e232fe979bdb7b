"""Forms of single layers that TensorFlow runs faster than the operations that Keras writes them in."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from zoo._utils.libraries import tf

_REGISTER_BYTES = 32
_compiled = functools.partial(tf.function, jit_compile=True, autograph=False)


@functools.cache
def as_one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of tensors, which XLA makes into one pass over memory, and its gradient into another.

    Each of its operations would be a pass of its own. It computes in float32, and answers in its first argument's type.
    """

    def exact(*values: Any) -> Any:
        widened = (tf.cast(each, tf.float32) if each.dtype.is_floating else each for each in values)
        return tf.cast(function(*widened), values[0].dtype)

    def gradients(upstream: Any, *values: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(floats := [each for each in values if each.dtype.is_floating])
            result = exact(*values)
        return tape.gradient(result, floats, upstream)

    ahead, back = _compiled(exact), _compiled(gradients)

    @tf.custom_gradient
    def call(*values: Any) -> Any:
        def gradient(upstream: Any) -> list[Any]:
            found = iter(back(upstream, *values))
            return [next(found) if each.dtype.is_floating else None for each in values]

        return ahead(*map(tf.stop_gradient, values)), gradient

    return lambda *values: call(*map(tf.convert_to_tensor, values))


def _with_more_channels(x: Any, more: int) -> Any:
    """They are zeros. `tf.pad` would do, but its gradient is a slice, whose kernel is slow in bfloat16."""
    return tf.concat([x, tf.zeros(tf.concat([tf.shape(x)[:-1], [more]], 0), x.dtype)], -1) if more else x


def batch_norm(layer: Any, x: Any) -> Any:
    """A `BatchNormalization` layer's training pass as one kernel.

    oneDNN takes up to ten times as long over channels that do not fill its registers, so they are filled up.
    """
    channels = x.shape[-1]
    more = -channels % (_REGISTER_BYTES // x.dtype.size)
    gamma = layer.gamma.value if layer.scale else tf.ones(channels)
    beta = layer.beta.value if layer.center else tf.zeros(channels)
    filled, gamma, beta = (_with_more_channels(each, more) for each in (x, gamma, beta))
    y, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
        x=filled, scale=gamma, offset=beta, mean=[], variance=[], epsilon=layer.epsilon
    )
    if more:
        y, mean, variance = (tf.split(each, [channels, more], -1)[0] for each in (y, mean, variance))
    count = tf.cast(tf.size(x) // channels, tf.float32)
    variance *= tf.maximum(count - 1, 1) / count  # The kernel's variance is unbiased, and Keras's is not.
    for moving, current in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
        moving.assign(moving * layer.momentum + current * (1 - layer.momentum))
    return y


def _dropped(x: Any, rate: Any, limit: Any, state: Any) -> Any:
    def mixed(bits: Any) -> Any:
        for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
            bits = tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, np.uint32(shift))) * np.uint32(factor)
        return bits

    seed, count = tf.unstack(tf.cast(state, tf.uint32))
    places = tf.reshape(tf.cast(tf.range(tf.size(x)), tf.uint32), tf.shape(x))
    bits = mixed(mixed(places + seed) + mixed(mixed(count) + seed))
    return tf.where(bits >= limit, x / tf.cast(1 - rate, x.dtype), tf.zeros_like(x))


def dropout(layer: Any, x: Any, alone: bool = False) -> Any:
    """A `Dropout` layer's training pass for XLA, whose own generator takes longer than the rest of a dense step.

    Each value's fate is a hash (MurmurHash3's finalizer) of its place and of the layer's seed state. `alone` says
    that the step around it is not XLA's.
    """
    dropped = as_one_kernel(_dropped) if alone else _dropped
    return dropped(x, layer.rate, np.uint32(layer.rate * 2**32), layer.seed_generator.next())
