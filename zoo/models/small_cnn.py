from __future__ import annotations

from zoo._utils.libraries import keras
from zoo.config.registry import register_model
from zoo.config.section import Count
from zoo.data.spec import DataSpec
from zoo.models.parts import as_image, conv_block, dropped, flattened, head, scaled_input
from zoo.models.style import ConvStyle


@register_model("small_cnn", images=True)
def small_cnn(
    spec: DataSpec, *, filters: Count = 4, kernel: Count = 5, pool: Count = 3, style: ConvStyle = ConvStyle()
) -> keras.Model:
    """One convolution and one pooling layer under a linear head."""
    inputs, x = scaled_input(spec)
    x = dropped(as_image(x), style.input_dropout, "input")
    x = conv_block(x, style, "block1", filters, kernel, pool)
    return keras.Model(inputs, head(flattened(x), spec, style))
