"""Quicker forms of single stock layers. They take a layer's place only while a pass is traced, in any kind of model."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from zoo._utils.libraries import keras
from zoo.engine.backends.chosen import backend
from zoo.engine.cpu import strips
from zoo.engine.cpu.switch import rewrites_are_on
from zoo.surgery.layer_names import Tensor

layers, ops = keras.layers, keras.ops
VALUES_THAT_REPAY_A_KERNEL = 16_000
"""For each example. XLA takes a tenth of a second to compile one."""


def repays_a_kernel(x: Tensor) -> bool:
    return None not in x.shape[1:] and math.prod(x.shape[1:]) >= VALUES_THAT_REPAY_A_KERNEL


def _dropout(layer: Any, under_xla: bool, inputs: Tensor, training: bool = False) -> Tensor:
    if training and (under_xla or repays_a_kernel(inputs)):
        return backend.dropout(layer, inputs, alone=not under_xla)
    return type(layer).call(layer, inputs, training)


def _embedding(layer: Any, inputs: Tensor) -> Tensor:
    """XLA would take the nearest row for an index that the table lacks. NaN makes that fault show in the loss."""
    indices = ops.cast(inputs, "int64")
    is_known = ops.logical_and(indices >= -layer.input_dim, indices < layer.input_dim)
    return type(layer).call(layer, inputs) * ops.cast(ops.where(ops.all(is_known), 1.0, np.nan), layer.compute_dtype)


def _lstm(layer: Any, sequences: Tensor, initial_state: Any, mask: Any, training: bool = False) -> Any:
    is_masked = any(each is not None for each in keras.tree.flatten(mask))
    if is_masked or None in sequences.shape[1:] or (training and (layer.dropout or layer.recurrent_dropout)):
        return type(layer).inner_loop(layer, sequences, initial_state, mask, training)
    return backend.lstm(layer, sequences, initial_state)


def _is_usual_lstm(layer: Any) -> bool:
    if type(layer) is not layers.LSTM or not backend.on_cpu():  # On a GPU it is cuDNN's.
        return False
    activations = layer.cell.activation, layer.cell.recurrent_activation
    is_usual = activations == (keras.activations.tanh, keras.activations.sigmoid)
    return is_usual and layer.use_bias and layer.dtype_policy.name == "float32"


def _stand_in(layer: Any, under_xla: bool) -> tuple[str, Callable[..., Any]] | None:
    """One of the layer's methods, and what takes its place."""
    if type(layer) is layers.Dropout and 0 < layer.rate < 1 and layer.noise_shape is None:
        return "call", partial(_dropout, layer, under_xla)
    if under_xla and type(layer) is layers.Embedding:
        return "call", partial(_embedding, layer)
    if strips.is_wide(layer):
        method, function = ("call", strips.call) if layer.rank == 1 else ("convolution_op", strips.convolve)
        return method, partial(function, layer)
    if _is_usual_lstm(layer):
        return "inner_loop", partial(_lstm, layer)
    return None


@contextmanager
def with_stand_ins(among: list[Any], under_xla: bool) -> Iterator[None]:
    found = [(layer, *each) for layer in among if rewrites_are_on() and (each := _stand_in(layer, under_xla))]
    found = [(layer, method, function) for layer, method, function in found if method not in vars(layer)]
    for layer, method, function in found:
        vars(layer)[method] = function
    try:
        yield
    finally:
        for layer, method, _ in found:
            del vars(layer)[method]
