"""Quicker forms of single stock layers. They take a layer's place only while a pass is traced, in any kind of model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from zoo._utils.libraries import keras
from zoo.engine.backends.chosen import backend
from zoo.engine.cpu.switch import rewrites_are_on
from zoo.surgery.layer_names import Tensor

layers, ops = keras.layers, keras.ops


def _dropout(layer: Any, inputs: Tensor, training: bool = False) -> Tensor:
    return backend.dropout(layer, inputs) if training else inputs


def _embedding(layer: Any, inputs: Tensor) -> Tensor:
    """XLA would take the nearest row for an index that the table lacks. NaN makes that fault show in the loss."""
    is_known = ops.logical_and(inputs >= -layer.input_dim, inputs < layer.input_dim)
    return type(layer).call(layer, inputs) * ops.cast(ops.where(ops.all(is_known), 1, np.nan), layer.compute_dtype)


def _stand_in(layer: Any, under_xla: bool) -> Callable[..., Tensor] | None:
    if under_xla and type(layer) is layers.Dropout and 0 < layer.rate < 1 and layer.noise_shape is None:
        return _dropout
    if under_xla and type(layer) is layers.Embedding:
        return _embedding
    return None


@contextmanager
def with_stand_ins(among: list[Any], under_xla: bool) -> Iterator[None]:
    unchanged = [layer for layer in among if "call" not in vars(layer)] if rewrites_are_on() else []
    found = [(layer, call) for layer in unchanged if (call := _stand_in(layer, under_xla))]
    for layer, call in found:
        vars(layer)["call"] = partial(call, layer)
    try:
        yield
    finally:
        for layer, _ in found:
            del vars(layer)["call"]
