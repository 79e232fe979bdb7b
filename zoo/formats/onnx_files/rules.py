"""What each stock layer is in ONNX, in the forms that ONNX Runtime fuses."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from zoo.formats.onnx_files.sketch import NoRule, Sketch, Value
from zoo.surgery.graph import Step


@dataclass(frozen=True)
class Call:
    """One step, with its inputs so far."""

    sketch: Sketch
    step: Step
    inputs: list[Value]
    padding: tuple[tuple[int, int], ...] = ((0, 0), (0, 0))
    """Of a padding layer before it, which it takes over."""
    norm: Any = None
    """A batch norm after it, which it takes over."""

    @property
    def layer(self) -> Any:
        return self.step.layer

    def first(self, channels_first: bool = False) -> str:
        return self.sketch.laid_out(self.inputs[0], channels_first)

    def result(self, name: str, channels_first: bool = False) -> Value:
        return Value(name, self.step.output_shape, channels_first and len(self.step.output_shape) == 3)


type Rule = Callable[[Call], Value]
RULES: dict[str, Rule] = {}


def rule(*layers: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(layers, function))
        return function

    return register


def require(condition: object) -> None:
    if not condition:
        raise NoRule


_ONE_OP = {
    "relu": "Relu",
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "elu": "Elu",
    "selu": "Selu",
    "softplus": "Softplus",
    "exponential": "Exp",
}


def activated(sketch: Sketch, x: str, function: Any) -> str:
    name, op, constant = getattr(function, "__name__", ""), sketch.op, sketch.constant
    require(getattr(function, "__module__", "").startswith("keras."))
    match name:
        case "linear":
            return x
        case "softmax":
            return op("Softmax", x, axis=-1)
        case "relu6":
            return op("Clip", x, constant(0), constant(6))
        case "silu":
            return op("Mul", x, op("Sigmoid", x))
        case "hard_sigmoid":
            return op("HardSigmoid", x, alpha=1 / 6, beta=0.5)
        case "hard_silu":
            return op("Mul", x, op("HardSigmoid", x, alpha=1 / 6, beta=0.5))
        case "gelu":
            share = op("Add", op("Erf", op("Div", x, constant(math.sqrt(2)))), constant(1))
            return op("Mul", op("Mul", x, share), constant(0.5))
    require(name in _ONE_OP)
    return op(_ONE_OP[name], x)


@rule("Activation")
def _activation(call: Call) -> Value:
    turned = call.inputs[0].channels_first and getattr(call.layer.activation, "__name__", "") != "softmax"
    return call.result(activated(call.sketch, call.first(turned), call.layer.activation), turned)


@rule("Softmax")
def _softmax(call: Call) -> Value:
    require(call.layer.axis == -1 and len(call.inputs) == 1)
    return call.result(call.sketch.op("Softmax", call.first(), axis=-1))


@rule("ReLU", "LeakyReLU")
def _rectifier(call: Call) -> Value:
    sketch, x, slope = call.sketch, call.inputs[0], float(call.layer.negative_slope)
    ceiling = getattr(call.layer, "max_value", None)
    require(not getattr(call.layer, "threshold", 0) and (ceiling is None or not slope))
    if ceiling is not None:
        return call.result(sketch.op("Clip", x.name, sketch.constant(0), sketch.constant(ceiling)), x.channels_first)
    return call.result(
        sketch.op("LeakyRelu", x.name, alpha=slope) if slope else sketch.op("Relu", x.name), x.channels_first
    )


@rule("Identity", "Dropout", "SpatialDropout1D", "SpatialDropout2D", "GaussianNoise")
def _nothing(call: Call) -> Value:
    return call.inputs[0]


def _scaled(call: Call, scale: Any, offset: Any) -> Value:
    """A number, or one for each channel."""
    sketch, is_map = call.sketch, len(call.inputs[0].shape) == 3
    x = call.first(is_map)
    for kind, values, idle in (("Mul", np.asarray(scale), 1), ("Add", np.asarray(offset), 0)):
        require(values.size in (1, values.shape[-1] if values.ndim else 1))
        if (values != idle).any():
            x = sketch.op(kind, x, sketch.constant(values.reshape((-1, 1, 1) if is_map else -1)))
    return call.result(x, is_map)


@rule("Rescaling")
def _rescaling(call: Call) -> Value:
    return _scaled(call, call.layer.scale, call.layer.offset)


def _line_of(norm: Any) -> tuple[np.ndarray, np.ndarray]:
    """A batch norm's scale and offset at inference."""
    scale = (norm.gamma.numpy() if norm.scale else 1) / np.sqrt(norm.moving_variance.numpy() + norm.epsilon)
    return scale, (norm.beta.numpy() if norm.center else 0) - norm.moving_mean.numpy() * scale


@rule("BatchNormalization")
def _batch_norm(call: Call) -> Value:
    require(call.layer.axis in (-1, len(call.step.input_shape)))
    (scale, offset), sketch = _line_of(call.layer), call.sketch
    if len(call.step.input_shape) != 3:
        return _scaled(call, scale, offset)
    numbers = map(sketch.constant, (scale, offset, np.zeros_like(scale), np.ones_like(scale)))
    return call.result(sketch.op("BatchNormalization", call.first(True), *numbers, epsilon=0.0), True)


@rule("LayerNormalization")
def _layer_norm(call: Call) -> Value:
    layer, sketch = call.layer, call.sketch
    require(list(np.atleast_1d(layer.axis)) in ([-1], [len(call.step.input_shape)]) and layer.scale and layer.center)
    require(not layer.rms_scaling)
    weights = map(sketch.constant, layer.get_weights())
    return call.result(sketch.op("LayerNormalization", call.first(), *weights, axis=-1, epsilon=layer.epsilon))


@rule("UnitNormalization")
def _unit_norm(call: Call) -> Value:
    require(call.layer.axis in (-1, [-1]))
    sketch, x = call.sketch, call.first()
    length = sketch.op("Max", sketch.op("ReduceL2", x, sketch.whole(-1)), sketch.constant(1e-12))
    return call.result(sketch.op("Div", x, length))


def _pads(call: Call, window: tuple[int, ...]) -> list[int]:
    """Before the rows and columns, then after them. "same" puts an odd pixel at the end."""
    require(call.layer.data_format == "channels_last")
    pads = call.padding
    if call.layer.padding == "same":
        sides = zip(call.step.input_shape, call.step.output_shape, call.layer.strides, window, strict=False)
        totals = [max((after - 1) * stride + size - before, 0) for before, after, stride, size in sides]
        pads = tuple((total // 2, total - total // 2) for total in totals)
    return [pad[end] for end in (0, 1) for pad in pads]


@rule("Conv2D", "DepthwiseConv2D")
def _convolution(call: Call) -> Value:
    layer, sketch, kernel = call.layer, call.sketch, np.asarray(call.layer.kernel)
    require(tuple(layer.dilation_rate) == (1, 1) and getattr(layer.activation, "__name__", "") != "softmax")
    if type(layer).__name__ == "DepthwiseConv2D":
        kernel = kernel.reshape(*kernel.shape[:2], 1, -1)
    bias = layer.bias.numpy() if layer.use_bias else np.zeros(kernel.shape[-1])
    if call.norm:
        scale, offset = _line_of(call.norm)
        kernel, bias = kernel * scale, bias * scale + offset
    settings = {"strides": layer.strides, "group": call.step.input_shape[-1] // kernel.shape[2]}
    settings |= {"kernel_shape": kernel.shape[:2], "pads": _pads(call, kernel.shape[:2])}
    x = sketch.op(
        "Conv", call.first(True), sketch.constant(kernel.transpose(3, 2, 0, 1)), sketch.constant(bias), **settings
    )
    return call.result(activated(sketch, x, layer.activation), True)


@rule("MaxPooling2D", "AveragePooling2D")
def _pooling(call: Call) -> Value:
    layer, kind = call.layer, type(call.layer).__name__.removesuffix("ing2D")
    settings = {"kernel_shape": layer.pool_size, "strides": layer.strides, "pads": _pads(call, layer.pool_size)}
    return call.result(call.sketch.op(kind, call.first(True), **settings), True)


@rule("GlobalAveragePooling2D", "GlobalMaxPooling2D")
def _global_pooling(call: Call) -> Value:
    require(call.layer.data_format == "channels_last")
    x = call.sketch.op(type(call.layer).__name__.removesuffix("ing2D"), call.first(True))
    return call.result(x if call.layer.keepdims else call.sketch.op("Flatten", x), True)


@rule("GlobalAveragePooling1D", "GlobalMaxPooling1D")
def _pooling_of_tokens(call: Call) -> Value:
    require(call.layer.data_format == "channels_last")
    kind = "ReduceMax" if "Max" in type(call.layer).__name__ else "ReduceMean"
    return call.result(call.sketch.op(kind, call.first(), call.sketch.whole(1), keepdims=int(call.layer.keepdims)))


@rule("Resizing")
def _resizing(call: Call) -> Value:
    layer, sketch = call.layer, call.sketch
    require(layer.interpolation == "bilinear" and layer.data_format == "channels_last")
    require(not (layer.antialias or layer.crop_to_aspect_ratio or layer.pad_to_aspect_ratio))
    batch = sketch.op("Shape", x := call.first(True), end=2)
    sizes = sketch.op("Concat", batch, sketch.whole(layer.height, layer.width), axis=0)
    return call.result(sketch.op("Resize", x, "", "", sizes, mode="linear"), True)


@rule("ZeroPadding1D", "ZeroPadding2D")
def _padding(call: Call) -> Value:
    require(call.layer.data_format == "channels_last")
    pads = np.array([(0, 0), *np.reshape(call.layer.padding, (-1, 2)), (0, 0)])
    return call.result(call.sketch.op("Pad", call.first(), call.sketch.whole(*pads.T.ravel())))


@rule("Cropping1D")
def _cropping(call: Call) -> Value:
    start, whole = call.layer.cropping[0], call.sketch.whole
    return call.result(
        call.sketch.op("Slice", call.first(), whole(start), whole(start + call.step.output_shape[0]), whole(1))
    )


@rule("Flatten", "Reshape")
def _reshape(call: Call) -> Value:
    require(getattr(call.layer, "data_format", "") != "channels_first")
    return call.result(call.sketch.reshaped(call.first(), *call.step.output_shape))


def _affine(sketch: Sketch, x: str, kernel: np.ndarray, bias: np.ndarray | None) -> str:
    x = sketch.op("MatMul", x, sketch.constant(kernel))
    return x if bias is None else sketch.op("Add", x, sketch.constant(bias))


@rule("Dense")
def _dense(call: Call) -> Value:
    layer = call.layer
    x = _affine(call.sketch, call.first(), np.asarray(layer.kernel), layer.bias.numpy() if layer.use_bias else None)
    return call.result(activated(call.sketch, x, layer.activation))


@rule("EinsumDense")
def _einsum(call: Call) -> Value:
    layer, sketch = call.layer, call.sketch
    if (layer.equation, layer.bias_axes) == ("bf,f->bf", None):
        x = sketch.op("Mul", call.first(), sketch.constant(layer.kernel))
    elif (layer.equation, layer.bias_axes) == ("bkh,khc->bkc", "kc"):
        x = sketch.op("MatMul", sketch.op("Transpose", call.first(), perm=[1, 0, 2]), sketch.constant(layer.kernel))
        x = sketch.op("Add", sketch.op("Transpose", x, perm=[1, 0, 2]), sketch.constant(layer.bias))
    else:
        return _positions(call)
    return call.result(activated(sketch, x, layer.activation))


def _positions(call: Call) -> Value:
    """As a transformer uses it, to add a table. Until it is trained, its kernel changes nothing."""
    require((call.layer.equation, call.layer.bias_axes) == ("btw,wv->btv", "tv"))
    (kernel, bias), sketch = call.layer.get_weights(), call.sketch
    is_idle = np.array_equal(kernel, np.eye(len(kernel)))
    x = (
        sketch.op("Add", call.first(), sketch.constant(bias))
        if is_idle
        else _affine(sketch, call.first(), kernel, bias)
    )
    return call.result(activated(sketch, x, call.layer.activation))


@rule("MultiHeadAttention")
def _self_attention(call: Call) -> Value:
    sketch, weights, arguments = call.sketch, call.layer.get_weights(), call.step.node.arguments
    require(len(set(call.inputs)) == 1 and len(call.inputs[0].shape) == 2 and len(weights) == 8)
    require(not any(value for key, value in arguments.kwargs.items() if key.startswith(("use_", "return_"))))
    (tokens, width), (_, heads, size) = call.inputs[0].shape, weights[0].shape

    def by_head(kernel: np.ndarray, bias: np.ndarray, order: list[int]) -> str:
        x = _affine(sketch, call.first(), kernel.reshape(width, -1), bias.ravel())
        return sketch.op("Transpose", sketch.reshaped(x, tokens, heads, kernel.shape[2]), perm=order)

    query = by_head(weights[0] / math.sqrt(size), weights[1] / math.sqrt(size), [0, 2, 1, 3])
    key, value = by_head(weights[2], weights[3], [0, 2, 3, 1]), by_head(weights[4], weights[5], [0, 2, 1, 3])
    mixed = sketch.op("MatMul", sketch.op("Softmax", sketch.op("MatMul", query, key), axis=-1), value)
    kernel = weights[6].reshape(-1, weights[6].shape[-1])
    joined = sketch.reshaped(sketch.op("Transpose", mixed, perm=[0, 2, 1, 3]), tokens, len(kernel))
    return call.result(_affine(sketch, joined, kernel, weights[7]))


_MERGES = {"Add": "Add", "Average": "Add", "Subtract": "Sub", "Multiply": "Mul", "Maximum": "Max", "Minimum": "Min"}


@rule(*_MERGES, "Concatenate")
def _merge(call: Call) -> Value:
    sketch, kind, turned = call.sketch, type(call.layer).__name__, call.inputs[-1].channels_first
    require(len(call.inputs) > 1 and len({len(value.shape) for value in call.inputs}) == 1)
    names = [sketch.laid_out(value, turned) for value in call.inputs]
    if kind == "Concatenate":
        require(call.layer.axis in (-1, len(call.step.output_shape)))
        return call.result(sketch.op("Concat", *names, axis=1 if turned else -1), turned)
    x = reduce(lambda so_far, name: sketch.op(_MERGES[kind], so_far, name), names)
    return call.result(sketch.op("Div", x, sketch.constant(len(names))) if kind == "Average" else x, turned)


@rule("Dot")
def _dot(call: Call) -> Value:
    require(not call.layer.normalize and all(len(value.shape) == 1 for value in call.inputs))
    product = call.sketch.op("Mul", *(value.name for value in call.inputs))
    return call.result(call.sketch.op("ReduceSum", product, call.sketch.whole(1)))
