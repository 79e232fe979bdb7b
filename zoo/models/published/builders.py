"""The published models that are builders under their own names. Any other is a `source` of the transfer builder."""

import math
from functools import partial

from zoo._utils.libraries import keras
from zoo.config.registry import register_model
from zoo.config.section import Count, Share
from zoo.data.spec import DataSpec
from zoo.models.published.catalogue import SHORT_NAMES, checkpoints, listed
from zoo.models.published.network import Weights, build_network

register_backbone = partial(register_model, images=True, backbone=True, paths=("weights",))
_PATCH, _LEAST_PATCHES = 14, 64


def _register_cnn(name: str, title: str) -> None:
    def builder(spec: DataSpec, *, weights: Weights = "imagenet", dropout: Share = 0.0) -> keras.Model:
        checkpoint = listed(name)
        assert checkpoint
        return build_network(checkpoint, spec, weights, dropout)

    builder.__doc__ = f"{title} with timm's ImageNet weights."
    register_backbone(name)(builder)


_register_cnn("resnet18", "ResNet-18")
_register_cnn("resnet50", "ResNet-50")
_register_cnn("mobilenetv3_small", "MobileNetV3-small")
_register_cnn("efficientnet_b0", "EfficientNet-B0")


@register_backbone("dinov2_small")
def dinov2_small(
    spec: DataSpec, *, weights: Weights = "imagenet", most_patches: Count = 144, dropout: Share = 0.0
) -> keras.Model:
    """A vision transformer with the self-supervised weights of facebook/dinov2-small. It is best left frozen.

    Pictures are resized inside it to whole patches of 14 pixels: at least 64 of them, and about `most_patches` at most.
    """
    sides = spec.input_shape[:2] if len(spec.input_shape) > 1 else (math.isqrt(spec.input_shape[0]),) * 2
    patches = min(max(math.prod(sides) / _PATCH**2, _LEAST_PATCHES), most_patches)
    size = tuple(_PATCH * max(1, round(side * math.sqrt(patches / math.prod(sides)))) for side in sides)
    return build_network(checkpoints()[SHORT_NAMES["dinov2_small"]], spec, weights, dropout, size)
