"""A model's forward pass, rearranged to cost less. The weights stay the model's own, and so does the result.

- After a convolution, max-pooling comes before the bias and ReLU, which then see a fraction of the values.
- Border pixels that no pooling window will reach are not computed.
- Batch norm is one fused kernel in training. With fixed statistics it is folded into its convolution.
- Under XLA, one small convolution and its pooling are a matrix product.
- A transformer's layers are plain matrix products, with their activations fused in.
- In training, costly activations and layer norm are one kernel each.
- With `half`, convolutions, what lies between them, and a transformer's products compute in bfloat16.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from zoo._utils.libraries import keras
from zoo.engine.backends.chosen import backend
from zoo.engine.cpu import one_pass, pooled_product, token_products
from zoo.engine.cpu.stand_ins import repays_a_kernel
from zoo.engine.forward import GraphForward
from zoo.surgery.graph import Graph, Step
from zoo.surgery.layer_names import Tensor

layers, ops = keras.layers, keras.ops
_PER_VALUE = (layers.Activation, layers.ReLU, layers.LeakyReLU, layers.Identity, layers.Rescaling)
_ANY_DTYPE = (
    layers.Activation,
    layers.ReLU,
    layers.LeakyReLU,
    layers.MaxPooling2D,
    layers.ZeroPadding2D,
    layers.Add,
    layers.Multiply,
)


def _is_conv(step: Step) -> bool:
    layer = step.layer
    return type(layer) is layers.Conv2D and layer.data_format == "channels_last" and layer.groups == 1


def _is_depthwise(step: Step) -> bool:
    layer = step.layer
    if type(layer) is not layers.DepthwiseConv2D or None in step.input_shape:
        return False
    is_square = len(set(layer.strides)) == len(set(layer.kernel_size)) == 1
    is_plain = (layer.depth_multiplier, *layer.dilation_rate) == (1, 1, 1)
    return is_square and is_plain and layer.data_format == "channels_last"


def _squeezes(step: Step) -> bool:
    """Its picture's mean, as a picture of one pixel."""
    layer = step.layer
    is_mean = type(layer) is layers.GlobalAveragePooling2D and layer.keepdims and layer.data_format == "channels_last"
    return is_mean and None not in step.input_shape


def _is_image_norm(step: Step | None) -> bool:
    return (
        step is not None
        and type(step.layer) is layers.BatchNormalization
        and len(step.input_shape) == 3
        and step.layer.axis in (-1, 3)
        and not getattr(step.layer, "renorm", False)
    )


def _varies_by_place(layer: Any) -> bool:
    return np.ndim(getattr(layer, "scale", 0)) > 1 or np.ndim(getattr(layer, "offset", 0)) > 1


def _needed_input(step: Step, needed_output: tuple[int, ...] | None) -> tuple[int, ...] | None:
    """The rows and columns of its input that a step really reads, or None for all of them."""
    layer = step.layer
    if None in step.input_shape:
        return None
    if isinstance(layer, _PER_VALUE) and not _varies_by_place(layer):
        return needed_output
    pools = isinstance(layer, layers.MaxPooling2D | layers.AveragePooling2D) and layer.data_format == "channels_last"
    if not (pools or (_is_conv(step) and tuple(layer.dilation_rate) == (1, 1))) or layer.padding != "valid":
        return None
    window = layer.pool_size if pools else layer.kernel_size
    sides = zip(needed_output or step.output_shape[:2], layer.strides, window, strict=True)
    return tuple((side - 1) * stride + size for side, stride, size in sides)


def _crops(graph: Graph) -> dict[Step, tuple[int, ...]]:
    """Where to cut off unused borders: at the start of each chain of unpadded windows, if that spares it any output."""
    needs: dict[Step | None, tuple[int, ...] | None] = {}
    for step in reversed(graph.steps):
        needs[step] = _needed_input(step, needs.get(graph.only_reader(step)))
    served = {graph.only_reader(step) for step in graph.steps if needs[step]}
    return {
        step: need
        for step in graph.steps
        if (need := needs[step]) and step not in served and need != step.input_shape[:2]
        and needs.get(graph.only_reader(step)) not in (None, step.output_shape[:2])
        and not isinstance(step.layer, layers.MaxPooling2D | layers.AveragePooling2D)
    }  # fmt: skip


class RewrittenForward(GraphForward):
    def __init__(self, graph: Graph, half: bool = False) -> None:
        super().__init__(graph)
        self.half, self.dtype = half, "bfloat16" if half else "float32"
        self.crops = _crops(graph)
        self.followers = {
            step: graph.only_reader(step) for step in graph.steps if _is_conv(step) or _is_depthwise(step)
        }

    @cached_property
    def as_product(self) -> bool:
        """Whether the model's one convolution is small enough to be a matrix product."""
        only = self.convolutions[0] if len(self.convolutions) == 1 and not self.half else None
        return only is not None and _is_conv(only) and pooled_product.suits(self.graph, only)

    def _values(self, inputs: Sequence[Tensor], training: bool) -> dict[int, Tensor]:
        put_off: dict[Step, Any] = {}  # What a convolution has left for the step after it to do instead.

        fuses = training and not self.under_xla

        def apply(step: Step, values: list[Tensor]) -> Tensor:
            if step in self.crops:
                rows, columns = self.crops[step]
                values = [values[0][:, :rows, :columns]]
            if step in put_off:
                return put_off[step](values[0])
            if step in self.followers:
                return self._convolve(step, values[0], training, put_off)
            if token_products.is_dense_on_tokens(step):
                return self._dense(step, values[0], fuses, put_off)
            if token_products.is_plain_attention(step):
                return token_products.attention(step, values[0], self.dtype)
            if _is_image_norm(step) and step.trains(training) and step.layer.trainable:
                return backend.batch_norm(step.layer, values[0])
            if fuses and type(step.layer) is layers.Activation and repays_a_kernel(values[0]):
                return one_pass.activated(step.layer.activation, values[0])
            if fuses and one_pass.is_plain_layer_norm(step, values[0]):
                return one_pass.layer_norm(step.layer, values[0])
            if _squeezes(step):
                return ops.average_pool(values[0], step.input_shape[:2], 1, data_format="channels_last")
            if isinstance(step.layer, _ANY_DTYPE) and len(step.output_shape) == 3:
                return step.call(step.layer.call, [ops.cast(value, values[0].dtype) for value in values])
            return self._call_layer(step, values, step.trains(training))

        return self.graph.run(inputs, apply)

    def _dense(self, step: Step, x: Any, fuses: bool, put_off: dict[Step, Any]) -> Any:
        follower, then = self.graph.only_reader(step), None
        if follower and type(follower.layer) is layers.Activation:
            put_off[follower], then = (lambda value: value), follower.layer.activation
        return token_products.dense(step, x, self.dtype, then, fuses)

    def _convolve(self, step: Step, x: Any, training: bool, put_off: dict[Step, Any]) -> Any:
        conv, follower, dtype = step.layer, self.followers[step], self.dtype
        kernel, bias = conv.kernel, conv.bias if conv.use_bias else None
        linear = conv.activation is keras.activations.linear
        if (
            follower
            and linear
            and _is_image_norm(follower)
            and not (follower.trains(training) and follower.layer.trainable)
        ):
            norm = follower.layer
            scale = ops.rsqrt(norm.moving_variance + norm.epsilon) * (norm.gamma if norm.scale else 1.0)
            shift = (0.0 if bias is None else bias) - norm.moving_mean
            kernel, bias = (
                kernel * (scale[:, None] if _is_depthwise(step) else scale),
                shift * scale + (norm.beta if norm.center else 0.0),
            )
            put_off[follower] = lambda value: value

        def finish(value: Any) -> Any:
            return conv.activation(value if bias is None else backend.add_bias(value, ops.cast(bias, dtype)))

        if self.under_xla and training and follower and self.as_product:
            put_off[follower] = finish
            return pooled_product.convolve_and_pool(ops.cast(x, dtype), ops.cast(kernel, dtype), conv.padding, follower)
        x = backend.convolve(conv, ops.cast(x, dtype), ops.cast(kernel, dtype), training)
        rising = linear or conv.activation is keras.activations.relu
        if follower and rising and type(follower.layer) is layers.MaxPooling2D:
            put_off[follower] = lambda value: finish(follower.layer.call(value))
            return x
        return finish(x)
