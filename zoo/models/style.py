"""The options that the from-scratch builders share. Each field is a key of `[model]`."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from zoo._utils.libraries import keras
from zoo.config.section import Count, NonNegative, Positive, Share

Activation = Literal["relu", "leaky_relu", "elu", "selu", "tanh", "sigmoid", "gelu", "silu"]
Initializer = Literal[
    "glorot", "glorot_normal", "he", "he_uniform", "lecun", "lecun_uniform", "normal", "truncated_normal"
]
_KERAS_INITIALIZERS = {"glorot": "glorot_uniform", "he": "he_normal", "lecun": "lecun_normal"}


@dataclass(frozen=True)
class Style:
    activation: Annotated[Activation, Field(description="After each hidden layer.")] = "relu"
    leaky_slope: Annotated[Share, Field(description="The slope of `leaky_relu` below zero.")] = 0.1
    initializer: Annotated[Initializer, Field(description="How the kernels start.")] = "glorot"
    init_stddev: Annotated[Positive, Field(description="For `normal` and `truncated_normal`.")] = 0.05
    init_bias: Annotated[float, Field(description="How the biases start.")] = 0.0
    batch_norm: Annotated[bool, Field(description="Before each hidden activation.")] = False
    # Keras's 0.99 leaves stale statistics after a short run.
    batch_norm_momentum: Annotated[Share, Field(description="Of the moving statistics.")] = 0.9
    dropout: Annotated[Share, Field(description="Between hidden dense layers, and before the head.")] = 0.0
    input_dropout: Annotated[Share, Field(description="On the input.")] = 0.0
    head_dropout: Annotated[Share | None, Field(description="Before the head, in place of `dropout`.")] = None
    l1: Annotated[NonNegative, Field(description="Adds `l1 * sum(abs(w))` over all kernels to the loss.")] = 0.0
    l2: Annotated[NonNegative, Field(description="Adds `l2 * sum(w ** 2)` over all kernels to the loss.")] = 0.0
    max_norm: Annotated[Positive | None, Field(description="Bounds each hidden unit's incoming weights.")] = None

    def weights(self, bounded_axes: list[int] | None = None) -> dict[str, Any]:
        """The arguments that give a dense or convolution layer this style's weights."""
        initializer: Any = _KERAS_INITIALIZERS.get(self.initializer, self.initializer)
        if self.initializer == "normal":
            initializer = keras.initializers.RandomNormal(stddev=self.init_stddev)
        elif self.initializer == "truncated_normal":
            initializer = keras.initializers.TruncatedNormal(stddev=self.init_stddev)
        bounded = self.max_norm and bounded_axes
        return {
            "kernel_initializer": initializer,
            "bias_initializer": keras.initializers.Constant(self.init_bias),
            "kernel_regularizer": keras.regularizers.L1L2(self.l1, self.l2) if self.l1 or self.l2 else None,
            "kernel_constraint": keras.constraints.MaxNorm(self.max_norm, bounded_axes) if bounded else None,
        }


@dataclass(frozen=True)
class ConvStyle(Style):
    stride: Annotated[Count, Field(description="Of each convolution.")] = 1
    padding: Annotated[Literal["same", "valid"], Field(description="Of each convolution.")] = "same"
    pooling: Annotated[Literal["max", "average"], Field(description="The kind of pooling.")] = "max"
    conv_dropout: Annotated[Share, Field(description="After each convolution block.")] = 0.0
