"""The Keras model of a checkpoint."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from zoo._utils.libraries import keras, stock_settings
from zoo.data.spec import DataSpec, rescaled
from zoo.errors import ZooError
from zoo.models.adapting import recoloured, to_range
from zoo.models.backbones.families import family_of
from zoo.models.backbones.layers import Backbone
from zoo.models.parts import as_image, head, scaled_input
from zoo.models.published.catalogue import Checkpoint, class_names
from zoo.models.published.fetching import WEIGHTS
from zoo.models.published.tensors import HEADS, tensors_of, usual_shapes
from zoo.models.style import Style
from zoo.runs.card import Card, Crop, Input
from zoo.surgery.layer_names import FEATURES, LOGITS, Tensor
from zoo.tasks import task_for_head, task_named

Weights = Annotated[
    str, Field(description='"imagenet" for the published ones, "random", or the path of a copy of model.safetensors.')
]


def _backbone(checkpoint: Checkpoint, weights: str) -> Backbone:
    if weights in ("random", "zeros"):
        return Backbone(usual_shapes(checkpoint.architecture), {}, checkpoint.shape[:2], is_random=weights == "random")
    if weights != "imagenet":
        path = Path(weights).expanduser()
        checkpoint = replace(checkpoint, file=path / WEIGHTS if path.is_dir() else path)
    tensors = tensors_of(checkpoint)
    return Backbone({key: value.shape for key, value in tensors.items()}, tensors, checkpoint.shape[:2])


def _normalized(x: Tensor, checkpoint: Checkpoint) -> Tensor:
    x, mean, deviation = as_image(x), np.array(checkpoint.mean), np.array(checkpoint.deviation)
    if x.shape[-1] == 1 and checkpoint.shape[2] == 3:
        x = keras.layers.Concatenate(name="input_colour")([x, x, x])
    x = recoloured(x, checkpoint.shape[2], *to_range(0, 1))
    return rescaled(x, tuple((1 / deviation).tolist()), tuple((-mean / deviation).tolist()), "input_normalize")


def _features(net: Backbone, x: Tensor, checkpoint: Checkpoint) -> Tensor:
    found = family_of(checkpoint.architecture)
    assert found
    try:
        x = found[0](net, x, found[1])
    except ValueError as error:
        size = "x".join(map(str, x.shape[1:]))
        raise ZooError(
            f"{checkpoint.name} cannot be built for {size} pictures: {str(error).splitlines()[0][:200]}"
        ) from None
    return keras.layers.GlobalAveragePooling2D(name="pool")(x) if len(x.shape) > 2 else x


def _published_head(net: Backbone) -> list[np.ndarray]:
    """Its kernel and bias, or nothing. Two heads, each on its own token, are averaged."""
    heads = [net.linear(key) for key in HEADS if f"{key}.weight" in net.tensors]
    kernels, biases = zip(*heads, strict=True) if heads else ((), ())
    return [np.vstack(kernels) / len(heads), np.mean(biases, axis=0)] if heads else []


@stock_settings()
def build_network(
    checkpoint: Checkpoint, spec: DataSpec, weights: str = "imagenet", dropout: float = 0.0, size: tuple[int, ...] = ()
) -> keras.Model:
    """With the published head if that has the wanted outputs, and with none for 0. `size` resizes pictures inside."""
    net, (inputs, x) = _backbone(checkpoint, weights), scaled_input(spec)
    x = _normalized(x, checkpoint)
    x = keras.layers.Resizing(*size, name="input_resize")(x) if size and size != x.shape[1:3] else x
    x = _features(net, x, checkpoint)
    if not spec.outputs:
        return keras.Model(inputs, keras.layers.Identity(name=FEATURES)(x), name=checkpoint.architecture)
    model = keras.Model(inputs, head(x, spec, Style(dropout=dropout)), name=checkpoint.architecture)
    logits, published = model.get_layer(LOGITS), _published_head(net)
    if [each.shape for each in published] == [tuple(each.shape) for each in logits.weights]:
        logits.set_weights(published)
    elif net.tensors and spec == own_spec(checkpoint, spec.input_shape) and weights == "imagenet" and checkpoint.file:
        raise ZooError(f"{checkpoint.file} has no head of {spec.outputs} outputs, which its config.json says it has.")
    return model


def own_spec(checkpoint: Checkpoint, shape: tuple[int, ...]) -> DataSpec:
    task = task_for_head(task_named(checkpoint.task).activation, checkpoint.outputs)
    return DataSpec(shape, checkpoint.outputs, task.name, 1 / 255)


def own_card(checkpoint: Checkpoint, model: keras.Model) -> Card:
    """A model with no head gives its features, as numbers."""
    width = model.outputs[0].shape[-1]
    task = task_named(own_spec(checkpoint, checkpoint.shape).task) if checkpoint.outputs else task_for_head(None, width)
    names = class_names(checkpoint) if task.activation != "linear" else None
    crop = Crop(share=checkpoint.crop, squash=checkpoint.squash, interpolation=checkpoint.interpolation)  # type: ignore[arg-type]
    return Card(
        **dict(task.of_foreign_model(width, names, None)),
        name=checkpoint.name,
        description=f"Published weights. Licence: {checkpoint.terms}.",
        input=Input(kind="image", shape=checkpoint.shape, white=255, crop=crop),
        parameters=model.count_params(),
    )
