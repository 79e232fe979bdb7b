from __future__ import annotations

import math

import numpy as np

from zoo._utils.libraries import keras
from zoo.config.section import Count, Share
from zoo.data.spec import DataSpec
from zoo.models.backbones.layers import Backbone, Weights, register_backbone
from zoo.surgery.layer_names import Tensor

_PATCH, _WIDTH, _HEADS, _DEPTH, _TRAINED_GRID = 14, 384, 6, 12, 37
_LEAST_PATCHES = 64


def _bicubic(size: int) -> np.ndarray:
    """The matrix that resamples a side of the trained grid as PyTorch does. Keras's cubic is another."""
    centres = (np.arange(size) + 0.5) * _TRAINED_GRID / size - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    gaps = np.abs(taps - centres[:, None])
    shares = np.where(gaps <= 1, np.polyval([1.25, -2.25, 0, 1], gaps), np.polyval([-0.75, 3.75, -6, 3], gaps))
    return np.einsum("st,stg->sg", shares, np.eye(_TRAINED_GRID)[np.clip(taps, 0, _TRAINED_GRID - 1).astype(int)])


def _tokens(net: Backbone, x: Tensor, most_patches: int) -> Tensor:
    """The class token and then one for each patch, with their positions added."""
    layers, key, sides = keras.layers, "embeddings.patch_embeddings.projection", np.array(x.shape[1:3])
    patches = min(max(sides.prod() / _PATCH**2, _LEAST_PATCHES), most_patches)
    rows, columns = (max(1, round(side * math.sqrt(patches / sides.prod()))) for side in sides)
    if tuple(sides) != (rows * _PATCH, columns * _PATCH):
        x = layers.Resizing(rows * _PATCH, columns * _PATCH, name="input_patches")(x)
    projection = layers.Conv2D(_WIDTH, _PATCH, _PATCH, name=net.name("patches"))
    x = layers.Reshape((rows * columns, _WIDTH), name=net.name("row"))(projection(x))
    net.fill(projection, key, ("weight", "bias"), lambda kernel, bias: [kernel.transpose(2, 3, 1, 0), bias])
    x = layers.ZeroPadding1D((1, 0), name=net.name("class_token"))(x)
    # No stock layer just adds a table, but this one has a bias for each token.
    positions = layers.EinsumDense(
        "btw,wv->btv", x.shape[1:], bias_axes="tv", kernel_initializer="identity", name=net.name("positions")
    )

    def resampled(token: np.ndarray, table: np.ndarray) -> list[np.ndarray]:
        grid = table[0, 1:].reshape(_TRAINED_GRID, _TRAINED_GRID, _WIDTH)
        grid = np.einsum("ri,cj,ijw->rcw", _bicubic(rows), _bicubic(columns), grid, optimize=True)
        return [np.eye(_WIDTH), np.vstack([token[0] + table[0, :1], grid.reshape(-1, _WIDTH)])]

    x = positions(x)
    net.fill(positions, "embeddings", ("cls_token", "position_embeddings"), resampled)
    return x


def _normalized(net: Backbone, x: Tensor, key: str) -> Tensor:
    layer = keras.layers.LayerNormalization(epsilon=1e-6, name=net.name(key.rpartition(".")[2]))
    x = layer(x)
    net.fill(layer, key, ("weight", "bias"))
    return x


def _dense(net: Backbone, x: Tensor, key: str, part: str, units: int, scale: str | None = None) -> Tensor:
    """A branch's learned `scale` is folded into its last kernel."""
    layer = keras.layers.Dense(units, kernel_initializer=net.initializer, name=net.name(part))
    x = layer(x)
    parts = (f"{part}.weight", f"{part}.bias", *filter(None, [scale]))
    net.fill(layer, key, parts, lambda kernel, bias, factors=1: [kernel.T * factors, bias * factors])
    return x


def _attended(net: Backbone, x: Tensor, key: str) -> Tensor:
    layer = keras.layers.MultiHeadAttention(
        _HEADS, _WIDTH // _HEADS, kernel_initializer=net.initializer, name=net.name("attention")
    )
    x = layer(x, x)

    def by_head(scale: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
        scaled = [*(array.T for array in arrays[:6]), *(array.T * scale for array in arrays[6:])]
        return [array.reshape(weight.shape) for array, weight in zip(scaled, layer.weights, strict=True)]

    sides = ("attention.query", "attention.key", "attention.value", "output.dense")
    parts = [f"attention.{side}.{kind}" for side in sides for kind in ("weight", "bias")]
    net.fill(layer, key, ("layer_scale1.lambda1", *parts), by_head)
    return x


@register_backbone("dinov2_small")
def dinov2_small(
    spec: DataSpec, *, weights: Weights = "imagenet", most_patches: Count = 144, dropout: Share = 0.0
) -> keras.Model:
    """A vision transformer with the self-supervised weights of facebook/dinov2-small. It is best left frozen.

    Pictures are resized inside it to whole patches of 14 pixels: at least 64 of them, and about `most_patches` at most.
    """
    net = Backbone(spec, "facebook/dinov2-small", weights)
    inputs, x = net.normalized_input()
    x = _tokens(net, x, most_patches)
    for index in range(_DEPTH):
        net.block, key = net.block + 1, f"encoder.layer.{index}"
        x = net.add(_attended(net, _normalized(net, x, f"{key}.norm1"), key), x, "attention")
        hidden = _dense(net, _normalized(net, x, f"{key}.norm2"), key, "mlp.fc1", 4 * _WIDTH)
        hidden = net.activate(hidden, "mlp", "gelu")
        x = net.add(_dense(net, hidden, key, "mlp.fc2", _WIDTH, "layer_scale2.lambda1"), x, "mlp")
    x = keras.layers.Cropping1D((0, x.shape[1] - 1), name=net.name("class_token"))(x)
    x = keras.layers.Flatten(name=net.name("row"))(_normalized(net, x, "layernorm"))
    return net.finish(inputs, x, None, dropout)
