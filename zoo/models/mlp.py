from __future__ import annotations

from zoo._utils.libraries import keras
from zoo.config.registry import register_model
from zoo.config.section import Counts
from zoo.data.spec import DataSpec
from zoo.models.parts import dense_blocks, dropped, head, scaled_input
from zoo.models.style import Style


@register_model("mlp")
def mlp(spec: DataSpec, *, hidden: Counts = (64,), style: Style = Style()) -> keras.Model:
    """Dense layers of the `hidden` widths. With none it is the linear model."""
    inputs, x = scaled_input(spec)
    if len(spec.input_shape) > 1:
        x = keras.layers.Flatten(name="input_flatten")(x)
    x = dropped(x, style.input_dropout, "input")
    return keras.Model(inputs, head(dense_blocks(x, style, hidden, first_block=1), spec, style))
