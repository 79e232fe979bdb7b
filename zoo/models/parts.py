"""The pieces that builders are made of: inputs, blocks and heads, all of stock layers."""

import math
from collections.abc import Sequence
from itertools import pairwise

from zoo._utils.libraries import keras
from zoo._utils.machine import require_memory
from zoo.data.spec import DataSpec, rescaled
from zoo.errors import ZooError
from zoo.models.style import ConvStyle, Style
from zoo.surgery.layer_names import FEATURES, INPUTS, LOGITS, Tensor
from zoo.tasks import task_named

_MOST_CELLS_TO_FLATTEN = 16 * 16


def require_room(weights: int) -> None:
    """Training keeps a gradient and two optimizer values beside each weight, of four bytes each."""
    require_memory(16 * weights, f"a model of {weights:,} weights", "Choose fewer units or filters.")


def scaled_input(spec: DataSpec) -> tuple[Tensor, Tensor]:
    """The model's input, and that input scaled for the first layer."""
    inputs = keras.Input(spec.input_shape, name=INPUTS[0])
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
    require_room(kernel * kernel * x.shape[-1] * filters)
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
    require_room(sum(before * after for before, after in pairwise([x.shape[-1], *widths])))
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
    x = keras.layers.Identity(name=FEATURES)(x)
    x = dropped(x, style.dropout if style.head_dropout is None else style.head_dropout, "head")
    task = task_named(spec.task)
    logits = keras.layers.Dense(task.logit_count(spec.outputs), name=LOGITS, **style.weights())(x)
    return task.output(logits, spec)
