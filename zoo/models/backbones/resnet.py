from __future__ import annotations

from zoo._utils.libraries import keras
from zoo.config.section import Share
from zoo.data.spec import DataSpec
from zoo.models.backbones.layers import Backbone, Weights, register_backbone
from zoo.surgery.layer_names import Tensor


def _residual(net: Backbone, x: Tensor, key: str, width: int, stride: int, bottleneck: bool) -> Tensor:
    convolutions = (
        [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)] if bottleneck else [(width, 3, stride), (width, 3, 1)]
    )
    y = x
    for number, settings in enumerate(convolutions, 1):
        y = net.conv(y, f"{key}.conv{number}", *settings)
        y = net.norm(y, f"{key}.bn{number}", "relu" if number < len(convolutions) else None)
    if stride > 1 or x.shape[-1] != y.shape[-1]:
        x = net.norm(net.conv(x, f"{key}.downsample.0", y.shape[-1], 1, stride), f"{key}.downsample.1")
    return net.activate(net.add(y, x, key), key, "relu")


def _resnet(net: Backbone, depths: tuple[int, ...], bottleneck: bool, dropout: float) -> keras.Model:
    inputs, x = net.normalized_input()
    x = net.norm(net.conv(x, "conv1", 64, 7, 2), "bn1", "relu")
    x = keras.layers.ZeroPadding2D(1, name=net.name("pool.pad"))(x)  # After ReLU, zero is as good as minus infinity.
    x = keras.layers.MaxPooling2D(3, 2, name=net.name("pool"))(x)
    for stage, depth in enumerate(depths):
        net.block += 1
        for index in range(depth):
            x = _residual(net, x, f"layer{stage + 1}.{index}", 64 << stage, 2 if stage and not index else 1, bottleneck)
    return net.finish(inputs, x, "fc", dropout)


@register_backbone("resnet18")
def resnet18(spec: DataSpec, *, weights: Weights = "imagenet", dropout: Share = 0.0) -> keras.Model:
    """ResNet-18 with the ImageNet weights of timm/resnet18.a1_in1k."""
    return _resnet(Backbone(spec, "timm/resnet18.a1_in1k", weights), (2, 2, 2, 2), False, dropout)


@register_backbone("resnet50")
def resnet50(spec: DataSpec, *, weights: Weights = "imagenet", dropout: Share = 0.0) -> keras.Model:
    """ResNet-50 with the ImageNet weights of timm/resnet50.a1_in1k."""
    return _resnet(Backbone(spec, "timm/resnet50.a1_in1k", weights), (3, 4, 6, 3), True, dropout)
