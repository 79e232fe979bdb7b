"""Rounding convolutions to 8 bits before a converter does, so that what it shifts can be taken out of their biases.

After a ReLU a layer's inputs are all positive, so its rounding errors move each channel the same way in every picture.
That is most of an int8 file's error (Nagel et al., 2019, arXiv 1906.04721).
"""

import math
from typing import Any

import numpy as np

from zoo._utils.libraries import keras
from zoo.formats.master import Inputs
from zoo.surgery.graph import Graph, Step, graph_of

LEAST_WEIGHTS = 4096
_LEAST_IN_LITERT = 1024
"""An ONNX file keeps smaller kernels in float, and depthwise ones. LiteRT rounds those too, from its own limit on."""
_EXAMPLES_AT_ONCE = 8


def as_int8(kernel: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The whole numbers, and a scale for each place along the axis. ONNX Runtime and LiteRT use the same steps."""
    others = tuple(each for each in range(kernel.ndim) if each != axis)
    scale = np.maximum(np.abs(kernel).max(axis=others, keepdims=True), 1e-20) / 127
    return np.round(kernel / scale).astype(np.int8), scale


def _mean_inputs(graph: Graph, steps: list[Step], inputs: Inputs) -> list[np.ndarray]:
    means, count = [np.zeros(step.input_shape, np.float32) for step in steps], len(inputs[0])
    for start in range(0, count, _EXAMPLES_AT_ONCE):
        batch = [keras.ops.convert_to_tensor(x[start : start + _EXAMPLES_AT_ONCE]) for x in inputs]
        values = graph.run(batch, lambda step, given: step.call(step.layer, given))
        for mean, step in zip(means, steps, strict=True):
            mean += np.sum(values[step.inputs[0]], axis=0) / count
    return means


def _offset_of(graph: Graph, step: Step) -> tuple[Any, int] | None:
    """The weight that moves a convolution's channels, and in which direction it does."""
    if step.layer.use_bias:
        return step.layer.bias, 1
    norm = getattr(graph.only_reader(step), "layer", None)
    return (
        (norm.moving_mean, -1) if isinstance(norm, keras.layers.BatchNormalization) and norm.axis in (-1, 3) else None
    )


def _will_be_rounded(layer: Any, for_litert: bool) -> bool:
    is_depthwise = type(layer) is keras.layers.DepthwiseConv2D and layer.depth_multiplier == 1
    if not (type(layer) is keras.layers.Conv2D or (is_depthwise and for_litert)):
        return False
    is_large = math.prod(layer.kernel.shape) >= (_LEAST_IN_LITERT if for_litert else LEAST_WEIGHTS)
    return is_large and layer.data_format == "channels_last"


def _round(layer: Any, mean_input: np.ndarray) -> np.ndarray:
    """Returns how far that has moved each channel."""
    kernel, is_depthwise = layer.kernel.numpy(), isinstance(layer, keras.layers.DepthwiseConv2D)
    layer.kernel.assign(rounded := np.multiply(*as_int8(kernel, axis=2 if is_depthwise else 3)))
    convolve = keras.ops.depthwise_conv if is_depthwise else keras.ops.conv
    settings = layer.strides, layer.padding, layer.data_format, layer.dilation_rate
    return np.mean(convolve(mean_input[None], rounded - kernel, *settings), axis=(0, 1, 2))


def round_convolutions(model: keras.Model, inputs: Inputs, for_litert: bool) -> None:
    """In place. On `inputs`, each layer's channels keep their means."""
    graph = graph_of(model)
    offsets = {
        step: offset
        for step in graph.steps
        if _will_be_rounded(step.layer, for_litert) and None not in step.input_shape
        if (offset := _offset_of(graph, step))
    }
    means = _mean_inputs(graph, list(offsets), inputs) if offsets else []
    for (step, (offset, sign)), mean in zip(offsets.items(), means, strict=True):
        offset.assign_sub(sign * _round(step.layer, mean))
