from __future__ import annotations

from zoo._utils.libraries import keras
from zoo.config.registry import register_model
from zoo.config.section import Count, Counts
from zoo.data.spec import DataSpec
from zoo.models.parts import as_image, conv_block, dense_blocks, dropped, flattened, head, scaled_input
from zoo.models.style import ConvStyle


@register_model("deep_cnn", images=True)
def deep_cnn(
    spec: DataSpec,
    *,
    filters: Counts = (32, 64, 128),
    kernel: Count = 3,
    pool: Count = 2,
    hidden: Counts = (625,),
    style: ConvStyle = ConvStyle(conv_dropout=0.3, dropout=0.5),
) -> keras.Model:
    """The textbook CNN: pooled convolutions with dropout, then dense layers."""
    inputs, x = scaled_input(spec)
    x = dropped(as_image(x), style.input_dropout, "input")
    for number, width in enumerate(filters, 1):
        x = conv_block(x, style, f"block{number}", width, kernel, pool, pool_padding=style.padding)
    x = dense_blocks(flattened(x), style, hidden, first_block=len(filters) + 1)
    return keras.Model(inputs, head(x, spec, style))
