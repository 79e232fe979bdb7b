"""The two backbones that are made of inverted residual blocks."""

from __future__ import annotations

from typing import NamedTuple

from zoo._utils.libraries import keras
from zoo.config.section import Share
from zoo.data.spec import DataSpec
from zoo.models.backbones.layers import Backbone, Weights, register_backbone
from zoo.surgery.layer_names import Tensor


class _Unit(NamedTuple):
    kernel: int
    stride: int
    expanded: int
    squeezed: int
    filters: int
    activation: str


def _excited(net: Backbone, x: Tensor, key: str, squeezed: int, activations: tuple[str, str]) -> Tensor:
    gate = keras.layers.GlobalAveragePooling2D(keepdims=True, name=net.name(f"{key}.squeeze"))(x)
    for part, filters, activation in zip(
        ("conv_reduce", "conv_expand"), (squeezed, x.shape[-1]), activations, strict=True
    ):
        gate = net.activate(net.conv(gate, f"{key}.{part}", filters, bias=True), f"{key}.{part}", activation)
    return keras.layers.Multiply(name=net.name(f"{key}.excite"))([x, gate])


def _stages(net: Backbone, x: Tensor, stages: list[list[_Unit]], gate: tuple[str, str]) -> Tensor:
    for stage, units in enumerate(stages):
        net.block += 1
        for index, unit in enumerate(units):
            key, y = f"blocks.{stage}.{index}", x
            expands = unit.expanded != x.shape[-1]
            if expands:
                y = net.norm(net.conv(y, f"{key}.conv_pw", unit.expanded), f"{key}.bn1", unit.activation)
            y = net.conv(y, f"{key}.conv_dw", None, unit.kernel, unit.stride)
            y = net.norm(y, f"{key}.bn{1 + expands}", unit.activation)
            if unit.squeezed:
                y = _excited(net, y, f"{key}.se", unit.squeezed, gate)
            y = net.norm(
                net.conv(y, f"{key}.conv_{'pwl' if expands else 'pw'}", unit.filters), f"{key}.bn{2 + expands}"
            )
            x = net.add(y, x, key) if unit.stride == 1 and unit.filters == x.shape[-1] else y
    net.block += 1
    return x


@register_backbone("mobilenetv3_small")
def mobilenetv3_small(spec: DataSpec, *, weights: Weights = "imagenet", dropout: Share = 0.0) -> keras.Model:
    """MobileNetV3-small with the ImageNet weights of timm/mobilenetv3_small_100.lamb_in1k."""
    net, swish = Backbone(spec, "timm/mobilenetv3_small_100.lamb_in1k", weights), "hard_silu"
    stages = [
        [_Unit(3, 2, 16, 8, 16, "relu")],
        [_Unit(3, 2, 72, 0, 24, "relu"), _Unit(3, 1, 88, 0, 24, "relu")],
        [_Unit(5, 2, 96, 24, 40, swish), *[_Unit(5, 1, 240, 64, 40, swish)] * 2],
        [_Unit(5, 1, 120, 32, 48, swish), _Unit(5, 1, 144, 40, 48, swish)],
        [_Unit(5, 2, 288, 72, 96, swish), *[_Unit(5, 1, 576, 144, 96, swish)] * 2],
    ]
    inputs, x = net.normalized_input()
    x = _stages(net, net.norm(net.conv(x, "conv_stem", 16, 3, 2), "bn1", swish), stages, ("relu", "hard_sigmoid"))
    x = net.norm(net.conv(x, "blocks.5.0.conv", 576), "blocks.5.0.bn1", swish)
    x = keras.layers.GlobalAveragePooling2D(keepdims=True, name=net.name("pool"))(x)
    x = net.activate(net.conv(x, "conv_head", 1024, bias=True), "conv_head", swish)
    return net.finish(inputs, x, "classifier", dropout)


@register_backbone("efficientnet_b0")
def efficientnet_b0(spec: DataSpec, *, weights: Weights = "imagenet", dropout: Share = 0.0) -> keras.Model:
    """EfficientNet-B0 with the ImageNet weights of timm/efficientnet_b0.ra_in1k."""
    net = Backbone(spec, "timm/efficientnet_b0.ra_in1k", weights)
    stages, width = [[_Unit(3, 1, 32, 8, 16, "silu")]], 16
    for depth, kernel, stride, filters in (
        (2, 3, 2, 24),
        (2, 5, 2, 40),
        (3, 3, 2, 80),
        (3, 5, 1, 112),
        (4, 5, 2, 192),
        (1, 3, 1, 320),
    ):
        later = _Unit(kernel, 1, 6 * filters, filters // 4, filters, "silu")
        stages.append([_Unit(kernel, stride, 6 * width, width // 4, filters, "silu"), *[later] * (depth - 1)])
        width = filters
    inputs, x = net.normalized_input()
    x = _stages(net, net.norm(net.conv(x, "conv_stem", 32, 3, 2), "bn1", "silu"), stages, ("silu", "sigmoid"))
    return net.finish(inputs, net.norm(net.conv(x, "conv_head", 1280), "bn2", "silu"), "classifier", dropout)
