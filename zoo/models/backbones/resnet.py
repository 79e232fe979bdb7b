"""ResNet (He et al., 2015), with its C, D, S and T forms, and ResNeXt, SE-Net and ResNet-RS."""

from zoo._utils.libraries import keras
from zoo.models.backbones.families import family
from zoo.models.backbones.layers import Backbone
from zoo.surgery.layer_names import Tensor

VARIANTS = dict.fromkeys(
    [
        r"resnet\d+[cdst]?",
        r"wide_resnet\d+_2",
        r"resnext\d+d?_\d+x\d+d",
        r"seresnet\d+d?",
        r"seresnext\d+[dt]?_\d+x\d+d",
        r"resnetrs(50|101|152|200)",
    ]
)


def _stem(net: Backbone, x: Tensor) -> Tensor:
    if "conv1.0" in net:
        x = net.norm(net.conv(x, "conv1.0", 2), "conv1.1", "relu")
        x = net.conv(net.norm(net.conv(x, "conv1.3"), "conv1.4", "relu"), "conv1.6")
    else:
        x = net.conv(x, "conv1", 2)
    x = net.norm(x, "bn1", "relu")
    if "maxpool" in net:
        return net.norm(net.conv(x, "maxpool.0", 2), "maxpool.1", "relu")
    x = keras.layers.ZeroPadding2D(1, name=net.name("pool.pad"))(x)  # After ReLU, zero is as good as minus infinity.
    return keras.layers.MaxPooling2D(3, 2, name=net.name("pool"))(x)


def _shortcut(net: Backbone, x: Tensor, key: str, stride: int) -> Tensor:
    if f"{key}.0" in net:
        return net.norm(net.conv(x, f"{key}.0", stride), f"{key}.1")
    if stride > 1:
        x = keras.layers.AveragePooling2D(stride, padding="same", name=net.name(f"{key}.pool"))(x)
    return net.norm(net.conv(x, f"{key}.1"), f"{key}.2") if key in net else x


def _residual(net: Backbone, x: Tensor, key: str, stride: int) -> Tensor:
    y, depth = x, len(net.numbered(key + ".conv{}", 1))
    for number in range(1, depth + 1):
        y = net.conv(y, f"{key}.conv{number}", stride if number == depth - 1 else 1)
        y = net.norm(y, f"{key}.bn{number}", "relu" if number < depth else None)
    y = net.excited(y, f"{key}.se", {"fc1": "relu", "fc2": "sigmoid"})
    return net.activate(net.add(y, _shortcut(net, x, f"{key}.downsample", stride), key), key, "relu")


@family(VARIANTS)
def resnet(net: Backbone, x: Tensor, _variant: None) -> Tensor:
    x = _stem(net, x)
    for number, stage in enumerate(net.numbered("layer{}", 1)):
        net.block += 1
        for index, key in enumerate(net.numbered(stage + ".{}")):
            x = _residual(net, x, key, 2 if number and not index else 1)
    return x
