from __future__ import annotations

from typing import Literal

from zoo._utils.libraries import keras
from zoo.config.registry import register_model
from zoo.config.section import Counts
from zoo.data.spec import DataSpec
from zoo.models.parts import as_image, conv_block, dense_blocks, dropped, flattened, head, scaled_input
from zoo.models.style import ConvStyle


@register_model("fast_cnn", images=True)
def fast_cnn(
    spec: DataSpec,
    *,
    filters: Counts = (16, 32),
    kernels: Counts = (5, 3),
    pools: Counts = (2,),
    top: Literal["flatten", "average", "max"] = "flatten",
    hidden: Counts = (128,),
    style: ConvStyle = ConvStyle(batch_norm=True, batch_norm_momentum=0.8, padding="valid"),
) -> keras.Model:
    """Convolution, pooling, batch norm and ReLU, in the order that is cheapest on a CPU.

    `kernels` and `pools` go with `filters`, and their last value repeats. A pool of 1 is no pooling.
    """
    inputs, x = scaled_input(spec)
    x = dropped(as_image(x), style.input_dropout, "input")
    for index, width in enumerate(filters):
        kernel, pool = ((1, *sizes)[: index + 2][-1] for sizes in (kernels, pools))
        x = conv_block(x, style, f"block{index + 1}", width, kernel, pool)
    if top == "flatten":
        x = flattened(x)
    else:
        pooling = keras.layers.GlobalAveragePooling2D if top == "average" else keras.layers.GlobalMaxPooling2D
        x = pooling(name="flatten")(x)
    return keras.Model(inputs, head(dense_blocks(x, style, hidden, first_block=len(filters) + 1), spec, style))
