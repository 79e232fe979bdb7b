"""The vision transformer (Dosovitskiy et al., 2020), as in ViT, DeiT, DINOv2 and CLIP. Every head has 64 values."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from zoo._utils.libraries import keras
from zoo.models.backbones.families import family
from zoo.models.backbones.layers import Backbone
from zoo.surgery.layer_names import Tensor

_HEAD_WIDTH = 64
_EXTRA_TOKENS = ("cls_token", "dist_token", "reg_token")


@dataclass(frozen=True)
class Variant:
    epsilon: float = 1e-6
    averages: bool = False
    """Its features are the mean of the patches' tokens, and not the class token."""
    antialias: bool = True
    """How its table of positions is resized: as timm does it, or else as transformers does."""


VARIANTS = {
    r"vit_(tiny|small|base|large)_patch\d+_(224|384)(_miil)?|flexivit_(small|base|large)": Variant(),
    r"deit3?_(tiny|small|medium|base|large)(_distilled)?_patch16_\d+": Variant(),
    r"vit_(small|base|large)_patch14(_reg4)?_dinov2": Variant(),
    r"dinov2_small": Variant(antialias=False),
    r"vit_(base|large)_patch\d+_clip_\d+": Variant(epsilon=1e-5),
    r"vit_(wee|little|medium|mediumd|betwixt)_patch16(_reg\d)?_gap_\d+": Variant(averages=True),
}


def _bicubic(before: int, after: int, antialias: bool) -> np.ndarray:
    """The matrix that resamples one side as PyTorch does. With antialiasing, that is as Pillow does."""
    if antialias:
        return np.asarray(
            Image.fromarray(np.eye(before, dtype=np.float32)).resize((before, after), Image.Resampling.BICUBIC)
        )
    centres = (np.arange(after) + 0.5) * before / after - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    gaps = np.abs(taps - centres[:, None])
    shares = np.where(gaps <= 1, np.polyval([1.25, -2.25, 0, 1], gaps), np.polyval([-0.75, 3.75, -6, 3], gaps))
    return np.einsum("st,stg->sg", shares, np.eye(before)[np.clip(taps, 0, before - 1).astype(int)])


def _trained_grid(net: Backbone, patch: int, extras: int) -> list[int]:
    """The table of positions may have rows for the extra tokens, and be for a larger square than the model's input."""
    grid, count = [side // patch for side in net.size], net.shapes["pos_embed"][1]
    return grid if count - grid[0] * grid[1] in (0, extras) else [math.isqrt(count)] * 2


def _token_table(net: Backbone, trained: list[int], grid: list[int], variant: Variant) -> np.ndarray:
    """What is added to each token: the extra tokens themselves, and every token's position."""
    positions, patches = net.tensors["pos_embed"][0], trained[0] * trained[1]
    extras = np.vstack([positions[:0], *(net.tensors[key][0] for key in _EXTRA_TOKENS if key in net)])
    extras += positions[:-patches] if len(positions) > patches else 0
    down, across = (_bicubic(*sides, variant.antialias) for sides in zip(trained, grid, strict=True))
    resized = np.einsum("ri,cj,ijw->rcw", down, across, positions[-patches:].reshape(*trained, -1), optimize=True)
    return np.vstack([extras, resized.reshape(-1, positions.shape[1])])


def _tokens(net: Backbone, x: Tensor, extras: int, variant: Variant) -> Tensor:
    """A picture is first resized to whole patches."""
    layers, (width, _, patch, _) = keras.layers, net.shapes["patch_embed.proj.weight"]
    trained, grid = _trained_grid(net, patch, extras), [max(1, round(side / patch)) for side in x.shape[1:3]]
    if list(x.shape[1:3]) != (sides := [patch * count for count in grid]):
        x = layers.Resizing(*sides, name="input_patches")(x)
    x = layers.Reshape((grid[0] * grid[1], width), name=net.name("row"))(
        net.conv(x, "patch_embed.proj", patch, padded=False)
    )
    x = layers.ZeroPadding1D((extras, 0), name=net.name("class_token"))(x) if extras else x
    # No stock layer just adds a table, but this one has a bias for each token.
    adding = layers.EinsumDense(
        "btw,wv->btv", x.shape[1:], bias_axes="tv", kernel_initializer="identity", name=net.name("positions")
    )
    return net.apply(adding, x, lambda: [np.eye(width), _token_table(net, trained, grid, variant)])


def _attended(net: Backbone, x: Tensor, key: str) -> Tensor:
    def weights() -> list[np.ndarray]:
        kernels, biases = (np.split(each, 3, axis=-1) for each in net.linear(f"{key}.attn.qkv"))
        return [
            *(each for pair in zip(kernels, biases, strict=True) for each in pair),
            *net.linear(f"{key}.attn.proj", f"{key}.ls1.gamma"),
        ]

    heads = x.shape[-1] // _HEAD_WIDTH
    layer = keras.layers.MultiHeadAttention(
        heads, _HEAD_WIDTH, kernel_initializer=net.initializer, name=net.name("attention")
    )
    return net.apply(layer, (x, x), weights)


@family(VARIANTS)
def vit(net: Backbone, x: Tensor, variant: Variant) -> Tensor:
    layers, net.epsilon = keras.layers, variant.epsilon
    extras = sum(net.shapes[key][1] for key in _EXTRA_TOKENS if key in net)
    x = _tokens(net, x, extras, variant)
    x = net.layer_norm(x, "norm_pre") if "norm_pre" in net else x
    for key in net.numbered("blocks.{}"):
        net.block += 1
        x = net.add(_attended(net, net.layer_norm(x, f"{key}.norm1"), key), x, "attention")
        x = net.add(net.mlp(net.layer_norm(x, f"{key}.norm2"), f"{key}.mlp", scale=f"{key}.ls2.gamma"), x, "mlp")
    # A distilled DeiT has a head on each of two tokens, which is one head on both.
    averages = variant.averages or "fc_norm" in net
    cropping = (extras, 0) if averages else (0, x.shape[1] - 1 - ("dist_token" in net))
    x = layers.Cropping1D(cropping, name=net.name("kept_tokens"))(x) if any(cropping) else x
    x = net.layer_norm(x, "norm") if "norm" in net else x
    x = (layers.GlobalAveragePooling1D if averages else layers.Flatten)(name=net.name("row"))(x)
    return net.layer_norm(x, "fc_norm") if "fc_norm" in net else x
