"""A transformer's layers as products of two matrices, into which oneDNN fuses the bias and the activation."""

import math
from collections.abc import Callable
from typing import Any

from zoo._utils.libraries import keras
from zoo.engine.backends.chosen import backend
from zoo.engine.cpu import one_pass
from zoo.engine.cpu.stand_ins import VALUES_THAT_REPAY_A_KERNEL
from zoo.surgery.graph import Step
from zoo.surgery.layer_names import Tensor

ops = keras.ops


def _product(x: Tensor, layer: Any) -> Tensor:
    """The tokens of all examples are the rows of `x`, which also says in what precision to compute."""
    x = ops.matmul(x, ops.cast(ops.reshape(layer.kernel, (x.shape[1], -1)), x.dtype))
    return x if layer.bias is None else backend.add_bias(x, ops.cast(ops.reshape(layer.bias, (-1,)), x.dtype))


def _rows(x: Tensor, dtype: str) -> Tensor:
    return ops.cast(ops.reshape(x, (-1, x.shape[-1])), dtype)


def is_dense_on_tokens(step: Step) -> bool:
    is_dense = type(step.layer) is keras.layers.Dense and step.layer.quantization_mode is None
    return is_dense and len(step.input_shape) > 1 and None not in step.input_shape


def dense(step: Step, x: Tensor, dtype: str, then: Callable[[Tensor], Tensor] | None, fuses: bool) -> Tensor:
    """`then` is a later activation that works on each row by itself."""
    x, shape = _product(_rows(x, dtype), step.layer), (-1, *step.output_shape)
    activations = [step.layer.activation, *([then] if then else [])]
    is_large = math.prod(step.output_shape) >= VALUES_THAT_REPAY_A_KERNEL
    is_answer = activations[-1] in (keras.activations.softmax, keras.activations.sigmoid)
    x = ops.reshape(x, shape) if is_answer else x  # A later reshape would part it from its logits.
    for activation in activations:
        x = one_pass.activated(activation, x) if fuses and is_large else activation(x)
    return x if is_answer else ops.reshape(x, shape)


def is_plain_attention(step: Step) -> bool:
    """Of a row of tokens to itself, with no mask, dropout or gate."""
    if (
        type(step.layer) is not keras.layers.MultiHeadAttention
        or len(step.input_shape) != 2
        or None in step.input_shape
    ):
        return False
    settings, named = step.layer.get_config(), step.call(lambda *_, **named: named, [True] * len(step.inputs))
    special = (settings.get(key) for key in ("dropout", "use_gate", "sliding_window", "output_shape"))
    return len(step.inputs) == 2 and len(set(step.inputs)) == 1 and not any(special) and not any(named.values())


def attention(step: Step, x: Tensor, dtype: str) -> Tensor:
    layer, (tokens, width), x = step.layer, step.input_shape, _rows(x, dtype)

    def heads(projection: Any, size: int) -> Tensor:
        return ops.transpose(ops.reshape(_product(x, projection), (-1, tokens, layer.num_heads, size)), (0, 2, 1, 3))

    query, key = heads(layer.query_dense, layer.key_dim), heads(layer.key_dense, layer.key_dim)
    scores = ops.matmul(query * layer.key_dim**-0.5, ops.transpose(key, (0, 1, 3, 2)))
    shares = ops.softmax(scores)
    mixed = ops.transpose(ops.matmul(shares, heads(layer.value_dense, layer.value_dim)), (0, 2, 1, 3))
    mixed = ops.reshape(mixed, (-1, layer.num_heads * layer.value_dim))
    return ops.reshape(_product(mixed, layer.output_dense), (-1, tokens, width))
