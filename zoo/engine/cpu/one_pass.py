"""Activations and norms that Keras writes as many operations. In training each is one kernel, and one more for its
gradient, since these passes over memory take longer than the products between them."""

from collections.abc import Callable
from typing import Any

from zoo._utils.libraries import keras
from zoo.engine.backends.chosen import backend
from zoo.engine.cpu.stand_ins import repays_a_kernel
from zoo.surgery.graph import Step
from zoo.surgery.layer_names import Tensor

ops, _stock = keras.ops, keras.activations
_COSTLY = (_stock.silu, _stock.hard_silu, _stock.gelu, _stock.mish)


def activated(activation: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Flat, so that layers with as many values share one compiled kernel."""
    if activation not in _COSTLY:
        return activation(x)
    return ops.reshape(backend.as_one_kernel(activation)(ops.reshape(x, (-1,))), (-1, *x.shape[1:]))


def is_plain_layer_norm(step: Step, x: Tensor) -> bool:
    layer = step.layer
    if type(layer) is not keras.layers.LayerNormalization or not repays_a_kernel(x):
        return False
    is_of_last_axis = [axis % len(x.shape) for axis in keras.tree.flatten(layer.axis)] == [len(x.shape) - 1]
    return is_of_last_axis and layer.center and layer.scale and not layer.rms_scaling


def _normalized(x: Tensor, gamma: Tensor, beta: Tensor, epsilon: Tensor) -> Tensor:
    centred = x - ops.mean(x, axis=-1, keepdims=True)
    return centred * ops.rsqrt(ops.mean(centred * centred, axis=-1, keepdims=True) + epsilon) * gamma + beta


def layer_norm(layer: Any, x: Tensor) -> Tensor:
    return backend.as_one_kernel(_normalized)(x, layer.gamma.value, layer.beta.value, layer.epsilon)
