"""ConvNeXt (Liu et al., 2022)."""

from zoo._utils.libraries import keras
from zoo.models.backbones.families import family
from zoo.models.backbones.layers import Backbone
from zoo.surgery.layer_names import Tensor

VARIANTS = dict.fromkeys(
    [r"convnext_(atto|femto|pico|nano)(_ols)?", r"convnext_(tiny|tiny_hnf|small|base|large|large_mlp|xlarge)"]
)


def _stem(net: Backbone, x: Tensor) -> Tensor:
    """Patches of 4 pixels, or two convolutions that overlap."""
    if "stem.2" in net:
        return net.layer_norm(net.conv(net.conv(x, "stem.0", 2), "stem.1", 2), "stem.2")
    return net.layer_norm(net.conv(x, "stem.0", 4, padded=False), "stem.1")


@family(VARIANTS)
def convnext(net: Backbone, x: Tensor, _variant: None) -> Tensor:
    net.epsilon = 1e-6
    x = _stem(net, x)
    for stage in net.numbered("stages.{}"):
        net.block += 1
        if f"{stage}.downsample" in net:
            x = net.conv(net.layer_norm(x, f"{stage}.downsample.0"), f"{stage}.downsample.1", 2, padded=False)
        for key in net.numbered(stage + ".blocks.{}"):
            y = net.layer_norm(net.conv(x, f"{key}.conv_dw"), f"{key}.norm")
            x = net.add(net.mlp(y, f"{key}.mlp", scale=f"{key}.gamma"), x, key)
    x = net.layer_norm(x, "norm_pre") if "norm_pre" in net else x
    x = keras.layers.GlobalAveragePooling2D(name=net.name("pool"))(x)
    x = net.layer_norm(x, "head.norm") if "head.norm" in net else x
    return net.activate(net.dense(x, "head.pre_logits.fc"), "head", "gelu") if "head.pre_logits" in net else x
