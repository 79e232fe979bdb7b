"""What a builder knows about the data."""

from dataclasses import dataclass, field

import numpy as np

from zoo._utils.libraries import keras
from zoo.surgery.layer_names import Tensor

type Factors = float | tuple[float, ...]


@dataclass(frozen=True)
class DataSpec:
    """The shape of one input, the outputs, and the scaling that the model does itself.

    Inputs become `x * scale + offset`. A regression's outputs become `z * target_scale + target_offset`.
    `outputs` is the number of columns that the model returns: one a class, or one a target.
    """

    input_shape: tuple[int, ...]
    outputs: int
    task: str = "multiclass"
    scale: Factors = 1.0
    offset: Factors = 0.0
    target_scale: Factors = 1.0
    target_offset: Factors = 0.0
    log_link: bool = False
    """A regression's outputs are `exp(z) * target_scale` instead, which suits counts and prices."""
    sample: np.ndarray | None = field(default=None, compare=False, repr=False)
    """Some training rows, for a builder that asked for them to lay its layers out by."""


def rescaled(x: Tensor, scale: Factors, offset: Factors, name: str) -> Tensor:
    if scale == 1 and offset == 0:
        return x
    scale_list, offset_list = (list(each) if isinstance(each, tuple) else each for each in (scale, offset))
    return keras.layers.Rescaling(scale_list, offset_list, name=name)(x)
