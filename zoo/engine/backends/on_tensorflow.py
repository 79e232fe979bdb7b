"""The operations of a step on TensorFlow."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from zoo._utils.libraries import import_library, keras, tf
from zoo.engine.backends import tensorflow_convolutions, tensorflow_kernels, tensorflow_loops, tensorflow_lstm

compile_loop = tensorflow_loops.compile_loop
compile_function = tensorflow_loops.compile_function


add_bias = tf.nn.bias_add

as_one_kernel = tensorflow_kernels.as_one_kernel
batch_norm = tensorflow_kernels.batch_norm

dropout = tensorflow_kernels.dropout
lstm = tensorflow_lstm.lstm


def gather(values: Any, indices: Any, axis: int = 0) -> Any:
    return tf.gather(values, indices, axis=axis)


def on_cpu() -> bool:
    return not tf.config.get_visible_devices("GPU")


def convolve(layer: Any, x: Any, kernel: Any, training: bool) -> Any:
    if not (training and on_cpu()):
        return tensorflow_convolutions.plain(layer, x, kernel)
    return tensorflow_convolutions.with_quick_gradients(layer, x, tf.convert_to_tensor(kernel))


def _gpus() -> list[dict[str, Any]]:
    return [tf.config.experimental.get_device_details(each) for each in tf.config.get_visible_devices("GPU")]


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


def _distinct(indices: Any) -> tuple[Any, Any]:
    """Fewer rows to scatter into. XLA has no use for that, and wants sizes that it knows."""
    under_xla = import_library("tensorflow.python.ops.control_flow_util").GraphOrParentsInXlaContext(indices.graph)
    return (indices, tf.range(tf.size(indices))) if under_xla else tf.unique(indices)


def _adam_settings(optimizer: Any, rate: Any) -> dict[str, Any]:
    """They are worked out once for all of a step's weights, and kept on the step's graph."""
    kept = tf.compat.v1.get_default_graph().get_collection_ref(f"adam_settings_{id(optimizer)}")
    if not kept:
        step = tf.cast(optimizer.iterations + 1, tf.float32)
        fixed = {"beta1": optimizer.beta_1, "beta2": optimizer.beta_2, "epsilon": float(optimizer.epsilon)}
        settings = {name: tf.constant(value) for name, value in fixed.items()} | {"lr": tf.cast(rate, tf.float32)}
        kept.append(settings | {f"{name}_power": settings[name] ** step for name in ("beta1", "beta2")})
    return kept[0]


def fused_update(optimizer: Any) -> Callable[..., None] | None:
    """Adam's `update_step` as one kernel. Keras's twenty operations a weight are much of a small model's step."""

    def update_step(gradient: Any, variable: Any, rate: Any) -> None:
        index, betas = optimizer._get_variable_index(variable), (optimizer.beta_1, optimizer.beta_2)

        m, v = (each[index].value for each in (optimizer._momentums, optimizer._velocities))
        if isinstance(gradient, tf.IndexedSlices):
            # An embedding's. Keras squares each look-up's part by itself, so the parts go into the averages here.
            rows, places = _distinct(gradient.indices)
            for average, values, beta in ((m, gradient.values, betas[0]), (v, tf.square(gradient.values), betas[1])):
                sums = tf.math.unsorted_segment_sum(values, places, tf.size(rows))
                average.scatter_add(tf.IndexedSlices(sums * ((1 - beta) / beta), rows))
            gradient = tf.zeros_like(variable)
        named = _adam_settings(optimizer, rate)
        tf.raw_ops.ResourceApplyAdam(var=variable.handle, m=m.handle, v=v.handle, grad=gradient, **named)

    if type(optimizer) not in (keras.optimizers.Adam, keras.optimizers.AdamW) or optimizer.amsgrad:
        return None
    has_plain_betas = all(isinstance(beta, float) and beta > 0 for beta in (optimizer.beta_1, optimizer.beta_2))
    is_float32 = all(getattr(momentum, "dtype", None) == "float32" for momentum in optimizer._momentums)
    return update_step if has_plain_betas and is_float32 else None


def gradients(objective: Callable[[], tuple[Any, Any]], variables: list[Any], state: list[Any]) -> tuple[Any, Any]:
    with tf.GradientTape() as tape:
        loss, extras = objective()
    return tape.gradient(loss, [variable.value for variable in variables]), extras
