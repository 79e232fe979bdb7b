"""The pieces that builders are made of: inputs, blocks and heads, all of stock layers.

A block's layers are named `block1_...`, `block2_...`. Then come `features`, `logits` and `output`.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from zoo.backend import keras
from zoo.errors import ZooError
from zoo.machine import require_memory
from zoo.models.style import ConvStyle, Style
from zoo.spec import DataSpec, Factors

Tensor = Any
_MOST_CELLS_TO_FLATTEN = 16 * 16


def _require_room(weights: int) -> None:
    """Training keeps a gradient and two optimizer values beside each weight, of four bytes each."""
    require_memory(16 * weights, f"a model of {weights:,} weights", "Choose fewer units or filters.")


def rescaled(x: Tensor, scale: Factors, offset: Factors, name: str) -> Tensor:
    if scale == 1 and offset == 0:
        return x
    scale_list, offset_list = (list(each) if isinstance(each, tuple) else each for each in (scale, offset))
    return keras.layers.Rescaling(scale_list, offset_list, name=name)(x)


def scaled_input(spec: DataSpec) -> tuple[Tensor, Tensor]:
    """The model's input, and that input scaled for the first layer."""
    inputs = keras.Input(spec.input_shape, name="input")
    return inputs, rescaled(inputs, spec.scale, spec.offset, "input_scale")


def as_image(x: Tensor) -> Tensor:
    """Give a tensor rows, columns and channels. A flat row is a square if it can be, or else a strip."""
    shape = tuple(x.shape[1:])
    if len(shape) == 3:
        return x
    if len(shape) > 3:
        raise ZooError(f"a convolutional builder takes images, but one input has the shape {shape}.")
    if len(shape) == 1:
        side = math.isqrt(shape[0])
        shape = (side, side) if side * side == shape[0] else (shape[0], 1)
    return keras.layers.Reshape((*shape, 1), name="input_image")(x)


def dropped(x: Tensor, rate: float, name: str) -> Tensor:
    return keras.layers.Dropout(rate, name=f"{name}_dropout")(x) if rate else x


def activated(x: Tensor, style: Style, name: str) -> Tensor:
    """Batch norm if the style has it, then the activation."""
    if style.batch_norm:
        x = keras.layers.BatchNormalization(momentum=style.batch_norm_momentum, name=f"{name}_norm")(x)
    if style.activation == "leaky_relu":
        return keras.layers.LeakyReLU(style.leaky_slope, name=f"{name}_activation")(x)
    return keras.layers.Activation(style.activation, name=f"{name}_activation")(x)


def conv_block(
    x: Tensor, style: ConvStyle, name: str, filters: int, kernel: int, pool: int, pool_padding: str = "valid"
) -> Tensor:
    """Convolution, pooling, activation and dropout. A map that has become too small is not shrunk further."""
    _require_room(kernel * kernel * x.shape[-1] * filters)
    x = keras.layers.Conv2D(
        filters,
        kernel,
        strides=style.stride,
        padding=style.padding if min(x.shape[1:3]) > kernel else "same",
        use_bias=not style.batch_norm,
        name=f"{name}_conv",
        **style.weights(bounded_axes=[0, 1, 2]),
    )(x)
    window = tuple(min(pool, side) for side in x.shape[1:3])
    # A maximum can be taken first, which leaves a fraction of the values to normalize and activate.
    if style.pooling == "max" and window != (1, 1):
        x = keras.layers.MaxPooling2D(window, padding=pool_padding, name=f"{name}_pool")(x)
    x = activated(x, style, name)
    if style.pooling == "average" and window != (1, 1):
        x = keras.layers.AveragePooling2D(window, padding=pool_padding, name=f"{name}_pool")(x)
    return dropped(x, style.conv_dropout, name)


def flattened(x: Tensor) -> Tensor:
    """One row a map. A large map is first averaged down to 8x8, or the next layer would be huge."""
    if x.shape[1] * x.shape[2] > _MOST_CELLS_TO_FLATTEN:
        window = tuple(math.ceil(side / 8) for side in x.shape[1:3])
        x = keras.layers.AveragePooling2D(window, padding="same", name="shrink")(x)
    return keras.layers.Flatten(name="flatten")(x)


def dense_blocks(x: Tensor, style: Style, widths: Sequence[int], first_block: int) -> Tensor:
    _require_room(sum(before * after for before, after in pairwise([x.shape[-1], *widths])))
    for index, units in enumerate(widths):
        name = f"block{first_block + index}"
        x = dropped(x, style.dropout if index else 0, name)
        layer = keras.layers.Dense(
            units, use_bias=not style.batch_norm, name=f"{name}_dense", **style.weights(bounded_axes=[0])
        )
        x = activated(layer(x), style, name)
    return x


def head(x: Tensor, spec: DataSpec, style: Style = Style()) -> Tensor:
    """The task's output: probabilities, or values in the target's own units."""
    x = keras.layers.Identity(name="features")(x)
    x = dropped(x, style.dropout if style.head_dropout is None else style.head_dropout, "head")
    units = 1 if spec.task == "binary" else spec.outputs
    return output_from_logits(keras.layers.Dense(units, name="logits", **style.weights())(x), spec)


def output_from_logits(logits: Tensor, spec: DataSpec) -> Tensor:
    layers = keras.layers
    if spec.task == "regression":
        return layers.Identity(name="output")(rescaled(logits, spec.target_scale, spec.target_offset, "head_units"))
    if spec.task == "multiclass":
        return layers.Activation("softmax", name="output")(logits)
    if spec.outputs == 1:
        return layers.Activation("sigmoid", name="output")(logits)
    # One sigmoid, but a column for each class, so that `classes[argmax]` is right for every classifier.
    second = layers.Activation("sigmoid", name="head_sigmoid")(logits)
    return layers.Concatenate(name="output")([rescaled(second, -1.0, 1.0, "head_complement"), second])
