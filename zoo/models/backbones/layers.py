"""Stock layers that compute what PyTorch's do, sized and filled from a publisher's tensors."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from zoo._utils.libraries import keras
from zoo.surgery.layer_names import Tensor

type Shapes = dict[str, tuple[int, ...]]


class Backbone:
    """Lays down layers under the publisher's names, in the block that `block` says."""

    def __init__(
        self, shapes: Shapes, tensors: Mapping[str, np.ndarray], size: tuple[int, ...], is_random: bool = False
    ) -> None:
        """With no `tensors` the weights are zeros, or random. `size` is that of the pictures that it was trained on."""
        self.shapes, self.tensors, self.size = shapes, tensors, size
        self.block, self.epsilon, self.pads_like_keras = 1, 1e-5, False
        self.initializer = "he_normal" if is_random else "zeros"
        self._parents = {key.rsplit(".", depth)[0] for key in shapes for depth in range(key.count(".") + 1)}

    def __contains__(self, key: str) -> bool:
        return key in self._parents

    def numbered(self, key: str, first: int = 0) -> list[str]:
        """`key` with each number in place of its braces, for as long as there are such tensors."""
        keys: list[str] = []
        while (following := key.format(first + len(keys))) in self:
            keys.append(following)
        return keys

    def name(self, key: str) -> str:
        return f"block{self.block}_{key.replace('.', '_')}"

    def tensor(self, key: str, otherwise: float) -> Any:
        return self.tensors[key] if key in self.tensors else np.float32(otherwise)

    def apply(self, layer: Any, x: Tensor, weights: Callable[[], Sequence[np.ndarray]]) -> Tensor:
        x = layer(*x) if isinstance(x, tuple) else layer(x)
        for variable, value in zip(layer.weights, weights(), strict=True) if self.tensors else ():
            variable.assign(np.reshape(value, variable.shape))
        return x

    def _parts(self, key: str, *parts: str) -> list[np.ndarray]:
        return [self.tensors[f"{key}.{part}"] for part in parts if f"{key}.{part}" in self]

    def conv(self, x: Tensor, key: str, stride: int = 1, padded: bool = True) -> Tensor:
        filters, group_width, size, _ = self.shapes[f"{key}.weight"]
        is_same = padded and (stride == 1 or self.pads_like_keras)
        if padded and not is_same and size > 1:
            # PyTorch pads both sides alike. Keras's "same" does so only at stride 1.
            x = keras.layers.ZeroPadding2D(size // 2, name=self.name(f"{key}.pad"))(x)
        common = {"strides": stride, "padding": "same" if is_same else "valid", "use_bias": f"{key}.bias" in self}
        common["name"], groups = self.name(key), x.shape[-1] // group_width
        if groups == filters > 1:
            layer = keras.layers.DepthwiseConv2D(size, depthwise_initializer=self.initializer, **common)
        else:
            layer = keras.layers.Conv2D(filters, size, groups=groups, kernel_initializer=self.initializer, **common)
        return self.apply(
            layer, x, lambda: [self.tensors[f"{key}.weight"].transpose(2, 3, 1, 0), *self._parts(key, "bias")]
        )

    def dense(self, x: Tensor, key: str, scale: str = "") -> Tensor:
        """A linear layer or a 1x1 convolution. A branch's learned `scale` is folded into it."""
        units = self.shapes[f"{key}.weight"][0]
        layer = keras.layers.Dense(units, kernel_initializer=self.initializer, name=self.name(key))
        return self.apply(layer, x, lambda: self.linear(key, scale))

    def linear(self, key: str, scale: str = "") -> list[np.ndarray]:
        """The kernel and the bias, as Keras has them."""
        weight, factors = self.tensors[f"{key}.weight"], self.tensor(scale, 1)
        kernel = weight.reshape(len(weight), -1).T
        return [
            kernel * factors if scale in self else kernel,
            np.broadcast_to(self.tensor(f"{key}.bias", 0) * factors, len(weight)),
        ]

    def norm(self, x: Tensor, key: str, activation: str | None = None) -> Tensor:
        """Batch norm. Pretrained statistics stay fixed unless a stage asks otherwise."""
        layer = keras.layers.BatchNormalization(
            momentum=0.9, epsilon=self.epsilon, trainable=self.initializer != "zeros", name=self.name(key)
        )
        x = self.apply(layer, x, lambda: self._parts(key, "weight", "bias", "running_mean", "running_var"))
        return self.activate(x, key, activation) if activation else x

    def layer_norm(self, x: Tensor, key: str) -> Tensor:
        layer = keras.layers.LayerNormalization(epsilon=self.epsilon, name=self.name(key))
        return self.apply(layer, x, lambda: self._parts(key, "weight", "bias"))

    def mlp(self, x: Tensor, key: str, scale: str) -> Tensor:
        return self.dense(self.activate(self.dense(x, f"{key}.fc1"), key, "gelu"), f"{key}.fc2", scale)

    def excited(self, x: Tensor, key: str, parts: Mapping[str, str]) -> Tensor:
        """Squeeze and excitation, where there is one. `parts` are its two convolutions, with their activations."""
        if key not in self:
            return x
        gate = keras.layers.GlobalAveragePooling2D(keepdims=True, name=self.name(f"{key}.squeeze"))(x)
        for part, activation in parts.items():
            gate = self.activate(self.conv(gate, f"{key}.{part}"), f"{key}.{part}", activation)
        return keras.layers.Multiply(name=self.name(f"{key}.excite"))([x, gate])

    def activate(self, x: Tensor, key: str, activation: str) -> Tensor:
        return keras.layers.Activation(activation, name=self.name(f"{key}.{activation}"))(x)

    def add(self, x: Tensor, shortcut: Tensor, key: str) -> Tensor:
        return keras.layers.Add(name=self.name(f"{key}.add"))([x, shortcut])
