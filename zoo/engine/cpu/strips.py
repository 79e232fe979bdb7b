"""A wide convolution as the sum of narrow ones.

Without AVX-512, oneDNN has only its reference code for the gradient of a kernel of 14 or more columns, which takes a
hundred times as long. A transformer's patches have such kernels, and so have networks for sound.
"""

import math
from typing import Any

from zoo._utils.libraries import keras, uses_onednn
from zoo.engine.backends.chosen import on_tensorflows_cpu
from zoo.engine.team import spans
from zoo.surgery.layer_names import Tensor

layers, ops = keras.layers, keras.ops
_MOST_COLUMNS = 13


def is_wide(layer: Any) -> bool:
    if type(layer) not in (layers.Conv1D, layers.Conv2D, layers.Conv3D) or layer.kernel_size[-1] <= _MOST_COLUMNS:
        return False
    skips = any(stride > size for stride, size in zip(layer.strides, layer.kernel_size, strict=True))
    is_plain = layer.groups == 1 and layer.data_format == "channels_last" and not skips
    return is_plain and layer.trainable and on_tensorflows_cpu() and uses_onednn()


def _padded(layer: Any, x: Tensor) -> Tensor:
    """With the zeros that "same" or "causal" stands for."""
    zeros = []
    for side, size, stride, rate in zip(
        ops.shape(x)[1:-1], layer.kernel_size, layer.strides, layer.dilation_rate, strict=True
    ):
        reach = (size - 1) * rate
        lacking = reach - (side - 1) % stride
        zeros.append((reach, 0) if layer.padding == "causal" else (lacking // 2, lacking - lacking // 2))
    return ops.pad(x, [(0, 0), *zeros, (0, 0)])


def convolve(layer: Any, x: Tensor, kernel: Tensor) -> Tensor:
    x = x if layer.padding == "valid" else _padded(layer, x)
    columns, rate = layer.kernel_size[-1], layer.dilation_rate[-1]
    first, *others = (
        ops.conv(
            x[..., start * rate : (stop - columns) * rate or None, :],
            kernel[..., start:stop, :, :],
            layer.strides,
            "valid",
            "channels_last",
            layer.dilation_rate,
        )
        for start, stop in spans(columns, math.ceil(columns / _MOST_COLUMNS))
    )
    return sum(others, first)


def call(layer: Any, inputs: Tensor) -> Tensor:
    """For `Conv1D`, whose own `call` does not go by way of `convolution_op`."""
    y = convolve(layer, inputs, layer.kernel)
    return layer.activation(y + layer.bias if layer.use_bias else y)
