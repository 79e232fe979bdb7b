"""Convolutions, with other ways to the gradients that TensorFlow's CPU kernels take several times too long for."""

import itertools
import math
from typing import Any

from zoo._utils.libraries import keras, tf, uses_onednn
from zoo._utils.machine import has_bfloat16

_FEW_PIXELS = 200


def _is_depthwise(layer: Any) -> bool:
    return isinstance(layer, keras.layers.DepthwiseConv2D)


def plain(layer: Any, x: Any, kernel: Any) -> Any:
    if _is_depthwise(layer):
        return tf.nn.depthwise_conv2d(x, kernel, [1, *layer.strides, 1], layer.padding.upper())
    return layer.convolution_op(x, kernel)


def _padded(layer: Any, x: Any, y: Any) -> Any:
    """With the zeros that "same" stands for."""
    sides = zip(y.shape[1:3], layer.strides, layer.kernel_size, x.shape[1:3], strict=True)
    lacking = [max((out - 1) * stride + size - side, 0) for out, stride, size, side in sides]
    return tf.pad(x, [(0, 0), *((each // 2, each - each // 2) for each in lacking), (0, 0)]) if any(lacking) else x


def _kernel_gradient_by_product(layer: Any, x: Any, upstream: Any) -> Any:
    """oneDNN's own, in bfloat16, spends most of its time on moving a large kernel's sums when pictures are small."""
    x, (down, across), (rows, columns, filters) = _padded(layer, x, upstream), layer.strides, upstream.shape[1:]
    windows = [
        x[:, top : top + (rows - 1) * down + 1 : down, left : left + (columns - 1) * across + 1 : across]
        for top, left in itertools.product(*map(range, layer.kernel_size))
    ]
    patches = tf.reshape(tf.concat(windows, axis=3), (-1, len(windows) * x.shape[3]))
    return tf.reshape(tf.matmul(patches, tf.reshape(upstream, (-1, filters)), transpose_a=True), layer.kernel.shape)


def _kernel_gradient_by_sliding(layer: Any, x: Any, upstream: Any) -> Any:
    """A depthwise kernel's, which TensorFlow has written for 3x3 only. Each picture's gradient slides over that
    picture, which is one more depthwise convolution."""

    def channels_of_all(images: Any) -> Any:
        return tf.reshape(tf.transpose(images, (1, 2, 0, 3)), (*images.shape[1:3], -1))

    rows, columns, channels, _ = layer.kernel.shape
    slid = tf.raw_ops.DepthwiseConv2dNative(
        input=channels_of_all(_padded(layer, x, upstream))[None],
        filter=channels_of_all(upstream)[..., None],
        strides=[1] * 4,
        padding="VALID",
        dilations=[1, *layer.strides, 1],
    )
    of_each = tf.reshape(slid[0, :rows, :columns], (rows, columns, -1, channels, 1))
    return tf.cast(tf.reduce_sum(tf.cast(of_each, tf.float32), axis=2), x.dtype)


def _depthwise_gradients(layer: Any, x: Any, kernel: Any, upstream: Any) -> tuple[Any, Any]:
    window = [1, *layer.strides, 1], layer.padding.upper()
    dtype = tf.float32 if layer.strides[0] > 1 else x.dtype  # With a stride, bfloat16 takes twenty times as long.
    operands = tf.cast(kernel, dtype), tf.cast(upstream, dtype)
    of_x = tf.cast(tf.nn.depthwise_conv2d_backprop_input(tf.shape(x), *operands, *window), x.dtype)
    is_onednns = uses_onednn() and (x.dtype == tf.float32 or has_bfloat16())  # TensorFlow's own kernel cannot dilate.
    if layer.kernel_size[0] > 3 and is_onednns:
        return of_x, _kernel_gradient_by_sliding(layer, x, upstream)
    return of_x, tf.nn.depthwise_conv2d_backprop_filter(x, kernel.shape, upstream, *window)


def _dense_gradients(layer: Any, x: Any, kernel: Any, upstream: Any) -> tuple[Any, Any]:
    window = {"strides": [1, *layer.strides, 1], "padding": layer.padding.upper()}
    of_x = tf.raw_ops.Conv2DBackpropInput(input_sizes=tf.shape(x), filter=kernel, out_backprop=upstream, **window)
    return of_x, _kernel_gradient_by_product(layer, x, upstream)


def _pixel_by_pixel(x: Any, kernel: Any) -> Any:
    """A 1x1 convolution as a product, which spares oneDNN a change of layout in each of its three passes."""
    rows = tf.reshape(x, (-1, x.shape[3])) @ tf.reshape(kernel, kernel.shape[2:])
    return tf.reshape(rows, (-1, *x.shape[1:3], kernel.shape[3]))


def with_quick_gradients(layer: Any, x: Any, kernel: Any) -> Any:
    if not x.shape[1:].is_fully_defined() or tuple(layer.dilation_rate) != (1, 1):
        return plain(layer, x, kernel)
    if x.dtype == tf.float32 and not _is_depthwise(layer) and {*layer.kernel_size, *layer.strides} == {1}:
        return _pixel_by_pixel(x, kernel)
    is_small = math.prod(x.shape[1:3]) <= _FEW_PIXELS * math.prod(layer.strides)
    if not (_is_depthwise(layer) or (x.dtype == tf.bfloat16 and is_small and x.shape[3] >= 128)):
        return plain(layer, x, kernel)
    gradients = _depthwise_gradients if _is_depthwise(layer) else _dense_gradients

    @tf.custom_gradient
    def convolve(x: Any, kernel: Any) -> Any:
        y = plain(layer, x, kernel)
        return y, lambda upstream: gradients(layer, x, kernel, tf.ensure_shape(upstream, y.shape))

    return convolve(x, kernel)
