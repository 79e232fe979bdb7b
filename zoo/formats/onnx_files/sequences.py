"""The rules for layers over sequences. tf2onnx cannot convert Keras 3's recurrent layers."""

from typing import Any

import numpy as np
import onnx

from zoo._utils.libraries import keras
from zoo.formats.onnx_files.rules import Call, activated, require, rule
from zoo.formats.onnx_files.sketch import Sketch, Value

_OPERATORS = {"SimpleRNN": ("RNN", [0]), "GRU": ("GRU", [0, 1, 2]), "LSTM": ("LSTM", [0, 3, 1, 2])}
"""For each layer, the operator, and the order in which that wants the layer's gates."""


@rule("Embedding")
def _embedding(call: Call) -> Value:
    require(not call.layer.mask_zero)
    indices = call.sketch.op("Cast", call.first(), to=onnx.TensorProto.INT64)
    return call.result(call.sketch.op("Gather", call.sketch.constant(call.layer.embeddings), indices))


def _along_time(call: Call, kind: str, *weights: str, window: int, **settings: Any) -> str:
    layer, sketch = call.layer, call.sketch
    require(layer.data_format == "channels_last")
    reach = (window - 1) * settings.get("dilations", [1])[0] + 1
    total = max((call.step.output_shape[0] - 1) * layer.strides[0] + reach - call.step.input_shape[0], 0)
    pads = {"valid": [0, 0], "same": [total // 2, total - total // 2], "causal": [reach - 1, 0]}[layer.padding]
    x = sketch.op("Transpose", call.first(), perm=[0, 2, 1])
    x = sketch.op(kind, x, *weights, kernel_shape=[window], strides=layer.strides, pads=pads, **settings)
    return sketch.op("Transpose", x, perm=[0, 2, 1])


@rule("Conv1D")
def _convolution(call: Call) -> Value:
    layer, kernel = call.layer, np.asarray(call.layer.kernel)
    weights = map(call.sketch.constant, [kernel.T, *([layer.bias] if layer.use_bias else [])])
    x = _along_time(call, "Conv", *weights, window=len(kernel), dilations=layer.dilation_rate, group=layer.groups)
    return call.result(activated(call.sketch, x, layer.activation))


@rule("MaxPooling1D", "AveragePooling1D")
def _pooling(call: Call) -> Value:
    kind = type(call.layer).__name__.removesuffix("ing1D")
    return call.result(_along_time(call, kind, window=call.layer.pool_size[0]))


def _recurrence(sketch: Sketch, x: str, layer: Any) -> str:
    """The last output, or all of them in the input's order."""
    require(type(layer).__name__ in _OPERATORS and not (layer.stateful or layer.return_state))
    require(layer.activation is keras.activations.tanh and layer.use_bias)
    require(getattr(layer, "recurrent_activation", keras.activations.sigmoid) is keras.activations.sigmoid)
    operator, gates = _OPERATORS[type(layer).__name__]
    order = np.arange(len(gates) * layer.units).reshape(len(gates), -1)[gates].ravel()
    kernel, recurrent, bias = (weights[..., order] for weights in layer.get_weights())
    both_biases = bias if bias.ndim == 2 else np.stack([bias, np.zeros_like(bias)])
    settings = {"hidden_size": layer.units, "direction": "reverse" if layer.go_backwards else "forward"}
    settings |= {"linear_before_reset": int(layer.reset_after)} if operator == "GRU" else {}
    weights = map(sketch.constant, (kernel.T[None], recurrent.T[None], both_biases.reshape(1, -1)))
    every = sketch.op(operator, sketch.op("Transpose", x, perm=[1, 0, 2]), *weights, **settings)
    every = sketch.op("Squeeze", every, sketch.whole(1))
    if layer.return_sequences:
        return sketch.op("Transpose", every, perm=[1, 0, 2])
    return sketch.op("Gather", every, sketch.constant(0 if layer.go_backwards else -1, np.int64))


@rule(*_OPERATORS)
def _recurrent(call: Call) -> Value:
    require(len(call.inputs) == 1 and not (call.layer.go_backwards and call.layer.return_sequences))
    return call.result(_recurrence(call.sketch, call.first(), call.layer))


@rule("Bidirectional")
def _both_ways(call: Call) -> Value:
    layer, sketch = call.layer, call.sketch
    require(len(call.inputs) == 1 and layer.merge_mode in ("concat", "sum") and not layer.forward_layer.go_backwards)
    ways = [_recurrence(sketch, call.first(), each) for each in (layer.forward_layer, layer.backward_layer)]
    return call.result(sketch.op("Add", *ways) if layer.merge_mode == "sum" else sketch.op("Concat", *ways, axis=-1))
