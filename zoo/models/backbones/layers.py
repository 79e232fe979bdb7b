"""What the backbones share: weights from the Hugging Face hub, and layers that compute what PyTorch's do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from zoo._utils.console import say
from zoo._utils.libraries import keras
from zoo.config.registry import register_model
from zoo.data.spec import DataSpec, rescaled
from zoo.errors import MissingWeights, ZooError, listing
from zoo.models.parts import as_image, head, scaled_input
from zoo.models.style import Style
from zoo.surgery.layer_names import LOGITS, Tensor

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
Weights = Annotated[
    str, Field(description='"imagenet" for the published ones, "random", or the path of a copy of model.safetensors.')
]


REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "timm/efficientnet_b0.ra_in1k": "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
    "timm/mobilenetv3_small_100.lamb_in1k": "76b303ec28c466e9df37f4745dfb7aef20ab87ae",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
}
register_backbone = partial(register_model, images=True, backbone=True, paths=("weights",))


def _download(repository: str, again: bool = False) -> Path:
    import huggingface_hub as hub

    revision = REVISIONS[repository]
    found = hub.try_to_load_from_cache(repository, "model.safetensors", revision=revision)
    if isinstance(found, str) and not again:
        return Path(found)
    say(f"Downloading the weights of {repository} from huggingface.co, {'again' if again else 'once'}.")
    try:
        return Path(hub.hf_hub_download(repository, "model.safetensors", revision=revision, force_download=again))
    except Exception as error:  # The hub's client and its HTTP library share no base class.
        raise MissingWeights(
            f"the weights of {repository} are {'damaged' if again else 'not'} on this machine and could not be "
            f"downloaded ({type(error).__name__}). Copy model.safetensors from https://huggingface.co/{repository}, "
            "and point at it with --set model.weights=PATH."
        ) from None


def _published(repository: str) -> dict[str, np.ndarray]:
    path = _download(repository)
    try:
        return _read(path)
    except ZooError:
        return _read(_download(repository, again=True))


def _read(path: Path) -> dict[str, np.ndarray]:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    path = path / "model.safetensors" if path.is_dir() else path
    if not path.is_file():
        raise ZooError(f'there is no weights file {path}. model.weights is "imagenet", "random" or a path.')
    try:
        return load_file(path)
    except SafetensorError as error:
        raise ZooError(f"{path.resolve()} is damaged or cut off ({error}). Fetch it again.") from None


class Backbone:
    """Lays down layers under the publisher's names, in the block that `block` says, and gives them their weights."""

    def __init__(self, spec: DataSpec, repository: str, weights: str) -> None:
        self.spec, self.repository, self.block = spec, repository, 1
        self.tensors = (
            {}
            if weights == "random"
            else _published(repository)
            if weights == "imagenet"
            else _read(Path(weights).expanduser())
        )
        self.unused = {key for key in self.tensors if not key.endswith(("num_batches_tracked", "mask_token"))}
        self.initializer = "zeros" if self.tensors else "he_normal"

    def name(self, key: str) -> str:
        return f"block{self.block}_{key.replace('.', '_')}"

    def normalized_input(self) -> tuple[Tensor, Tensor]:
        inputs, x = scaled_input(self.spec)
        x = as_image(x)
        if x.shape[-1] == 1:
            x = keras.layers.Concatenate(name="input_colour")([x, x, x])
        if x.shape[-1] != 3:
            raise ZooError(f"{self.repository} takes grey or RGB images, not {x.shape[-1]} channels.")
        return inputs, rescaled(x, tuple((1 / STD).tolist()), tuple((-MEAN / STD).tolist()), "input_normalize")

    def fill(
        self, layer: Any, key: str, parts: Sequence[str], convert: Callable[..., Any] = lambda *arrays: arrays
    ) -> None:
        """Give a built layer the published arrays `key.part`, which `convert` puts into Keras's layout."""
        self.unused -= {f"{key}.{part}" for part in parts}
        try:
            if self.tensors:
                layer.set_weights(convert(*(self.tensors[f"{key}.{part}"] for part in parts)))
        except (KeyError, ValueError):
            raise ZooError(f"the weights file is not that of {self.repository}: {key} is missing or differs.") from None

    def conv(
        self, x: Tensor, key: str, filters: int | None, kernel: int = 1, stride: int = 1, bias: bool = False
    ) -> Tensor:
        """With no `filters`, a depthwise convolution."""
        if stride > 1 and kernel > 1:
            # PyTorch pads both sides alike. Keras's "same" does so only at stride 1.
            x = keras.layers.ZeroPadding2D(kernel // 2, name=self.name(f"{key}.pad"))(x)
        common = {
            "strides": stride,
            "padding": "same" if stride == 1 else "valid",
            "use_bias": bias,
            "name": self.name(key),
        }
        if filters:
            layer = keras.layers.Conv2D(filters, kernel, kernel_initializer=self.initializer, **common)
        else:
            layer = keras.layers.DepthwiseConv2D(kernel, depthwise_initializer=self.initializer, **common)
        x, axes = layer(x), (2, 3, 1, 0) if filters else (2, 3, 0, 1)
        self.fill(layer, key, ("weight", "bias")[: 1 + bias], lambda kernel, *rest: [kernel.transpose(axes), *rest])
        return x

    def norm(self, x: Tensor, key: str, activation: str | None = None) -> Tensor:
        """Pretrained statistics stay fixed unless a stage asks otherwise."""
        layer = keras.layers.BatchNormalization(
            momentum=0.9, epsilon=1e-5, trainable=not self.tensors, name=self.name(key)
        )
        x = layer(x)
        self.fill(layer, key, ("weight", "bias", "running_mean", "running_var"))
        return self.activate(x, key, activation) if activation else x

    def activate(self, x: Tensor, key: str, activation: str) -> Tensor:
        return keras.layers.Activation(activation, name=self.name(f"{key}.{activation}"))(x)

    def add(self, x: Tensor, shortcut: Tensor, key: str) -> Tensor:
        return keras.layers.Add(name=self.name(f"{key}.add"))([x, shortcut])

    def finish(self, inputs: Tensor, x: Tensor, classifier: str | None, dropout: float) -> keras.Model:
        """With 1,000 outputs the head is ImageNet's own, if there is one, and otherwise a new one."""
        if extra := sorted(key for key in self.unused if key.partition(".")[0] != classifier):
            raise ZooError(f"the weights file is not that of {self.repository}: it also has {listing(extra, 3)}.")
        if len(x.shape) > 2:
            x = keras.layers.GlobalAveragePooling2D(name="pool")(x)
        model = keras.Model(inputs, head(x, self.spec, Style(dropout=dropout)))
        if classifier and self.spec.outputs == 1000:
            self.fill(model.get_layer(LOGITS), classifier, ("weight", "bias"), lambda kernel, bias: [kernel.T, bias])
        return model
