"""MobileNet V2, V3 and V4, and EfficientNet B, Lite and V2: stages of inverted residual blocks."""

from dataclasses import dataclass, replace

from zoo._utils.libraries import keras
from zoo.models.backbones.families import family
from zoo.models.backbones.layers import Backbone
from zoo.surgery.layer_names import Tensor


@dataclass(frozen=True)
class Variant:
    activation: str
    strides: tuple[int, ...] = (1, 2, 2, 2, 1, 2, 1)
    relu_stages: int = 0
    """So many first stages have ReLU in place of the activation."""
    gate: tuple[str, str] = ("silu", "sigmoid")
    pools_before_head: bool = False
    from_tensorflow: bool = False
    """Its weights were trained with TensorFlow's padding and batch-norm epsilon."""


_V3 = Variant("hard_silu", relu_stages=3, gate=("relu", "hard_sigmoid"), pools_before_head=True)
_V3_SMALL = replace(_V3, strides=(2, 2, 2, 1, 2, 1), relu_stages=2)
VARIANTS = {
    r"efficientnet_b\d|efficientnetv2_rw_[tsm]|tinynet_[a-e]": Variant("silu"),
    r"tf_efficientnet_b\d|tf_efficientnetv2_(b\d|s|m|l|xl)": Variant("silu", from_tensorflow=True),
    r"efficientnet_lite\d|mobilenetv2_\d+d?": Variant("relu6"),
    r"tf_efficientnet_lite\d": Variant("relu6", from_tensorflow=True),
    r"mobilenetv3_large_\d+d?": _V3,
    r"mobilenetv3_small_\d+": _V3_SMALL,
    r"tf_mobilenetv3_large_\d+": replace(_V3, from_tensorflow=True),
    r"tf_mobilenetv3_small_\d+": replace(_V3_SMALL, from_tensorflow=True),
    r"tf_mobilenetv3_large_minimal_100": replace(_V3, activation="relu", from_tensorflow=True),
    r"tf_mobilenetv3_small_minimal_100": replace(_V3_SMALL, activation="relu", from_tensorflow=True),
    r"mobilenetv4_conv_(small|small_050|medium|large)": Variant("relu", (2, 2, 2, 2, 1), pools_before_head=True),
}

# Each kind of block: its convolutions with their norms, and the one that has the stride. The first kind whose
# convolutions are all there is the block's. A universal block (V4) may lack either of its depthwise ones.
_KINDS = [
    ({"conv_pw": "bn1", "conv_dw": "bn2", "conv_pwl": "bn3"}, "conv_dw"),
    ({"conv_dw": "bn1", "conv_pw": "bn2"}, "conv_dw"),
    ({"conv_exp": "bn1", "conv_pwl": "bn2"}, "conv_exp"),
    *(
        ({f"{part}.conv": f"{part}.bn" for part in parts}, f"{strided}.conv")
        for parts, strided in [
            (("dw_start", "pw_exp", "dw_mid", "pw_proj"), "dw_mid"),
            (("pw_exp", "dw_mid", "pw_proj"), "dw_mid"),
            (("dw_start", "pw_exp", "pw_proj"), "dw_start"),
            (("pw_exp", "pw_proj"), ""),
        ]
    ),
    ({"conv": "bn1"}, "conv"),
]


def _block(net: Backbone, x: Tensor, key: str, stride: int, activation: str, variant: Variant) -> Tensor:
    norms, strided = next(kind for kind in _KINDS if all(f"{key}.{part}" in net for part in kind[0]))
    y, (*_, last), is_plain = x, norms, len(norms) == 1
    for part, norm in norms.items():
        if part == last:
            y = net.excited(y, f"{key}.se", dict(zip(("conv_reduce", "conv_expand"), variant.gate, strict=True)))
        is_linear = (part == last and not is_plain) or part.startswith("dw_start")
        y = net.conv(y, f"{key}.{part}", stride if part == strided else 1)
        y = net.norm(y, f"{key}.{norm}", None if is_linear else activation)
    has_shortcut = stride == 1 and x.shape[-1] == y.shape[-1] and not (is_plain and variant.pools_before_head)
    return net.add(y, x, key) if has_shortcut else y


@family(VARIANTS)
def mobile(net: Backbone, x: Tensor, variant: Variant) -> Tensor:
    net.pads_like_keras, net.epsilon = variant.from_tensorflow, 1e-3 if variant.from_tensorflow else 1e-5
    x = net.norm(net.conv(x, "conv_stem", 2), "bn1", variant.activation)
    for number, stage in enumerate(net.numbered("blocks.{}")):
        net.block += 1
        activation = "relu" if number < variant.relu_stages else variant.activation
        for index, key in enumerate(net.numbered(stage + ".{}")):
            x = _block(net, x, key, 1 if index else variant.strides[number], activation, variant)
    if not variant.pools_before_head:
        net.block += 1
        return net.norm(net.conv(x, "conv_head"), "bn2", variant.activation)
    x = net.conv(keras.layers.GlobalAveragePooling2D(keepdims=True, name=net.name("pool"))(x), "conv_head")
    return net.activate(net.norm(x, "norm_head") if "norm_head" in net else x, "conv_head", variant.activation)
