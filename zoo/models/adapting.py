"""Layers that bring new inputs to the size, channels and range that a trained model takes."""

import math

import numpy as np

from zoo._utils.libraries import keras
from zoo.data.spec import DataSpec, rescaled
from zoo.errors import ZooError
from zoo.models.parts import as_image
from zoo.surgery.layer_names import CHANNEL_MIXER, Tensor

_CENTRED = ("mobilenet_", "mobilenetv2", "inception", "xception", "nasnet", "resnet50v2", "resnet101v2", "resnet152v2")
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_BGR_MEANS = np.array([103.939, 116.779, 123.68])
type Recolouring = tuple[np.ndarray, np.ndarray]
"""A matrix and an offset that take RGB from 0 to 1 to what a model takes."""


def to_range(low: float, high: float) -> Recolouring:
    return np.eye(3) * (high - low), np.full(3, float(low))


def application_recolouring(name: str) -> Recolouring | None:
    """What `preprocess_input` does, for the `keras.applications` models that do not do it themselves."""
    if name.lower().startswith(_CENTRED):
        return to_range(-1, 1)
    if name.startswith("densenet"):
        return np.diag(1 / STD), -MEAN / STD
    if name in ("vgg16", "vgg19", "resnet50", "resnet101", "resnet152"):
        return np.eye(3)[::-1] * 255, -_BGR_MEANS
    return None


def adapted(inputs: Tensor, spec: DataSpec, shape: tuple[int | None, ...], recolouring: Recolouring | None) -> Tensor:
    """With no `recolouring`, values are passed on in the range that they come in."""
    are_pixels = isinstance(spec.scale, float) and spec.offset == 0
    matrix, offset = recolouring if recolouring and are_pixels else to_range(0, 1)
    matrix = matrix * spec.scale if recolouring and are_pixels else matrix
    wanted = shape
    if len(shape) == 1 and shape[0] and len(spec.input_shape) > 1:
        wanted = (math.isqrt(shape[0]), math.isqrt(shape[0]))
    wanted = (*wanted, 1) if len(wanted) == 2 else wanted
    if len(wanted) != 3 or (len(shape) == 1 and math.prod(wanted) != shape[0]):  # type: ignore[arg-type]
        if spec.input_shape != shape:
            raise ZooError(f"the source model takes the shape {shape}, and {spec.input_shape} cannot be adapted to it.")
        return rescaled(inputs, float(matrix.max()), float(offset[0]), "input_range")
    x = as_image(inputs)
    if wanted[0] and tuple(x.shape[1:3]) != wanted[:2]:
        x = keras.layers.Resizing(*wanted[:2], name="input_resize")(x)
    x = recoloured(x, int(wanted[2] or 3), matrix, offset)
    return x if wanted == shape else keras.layers.Reshape(shape, name="input_layout")(x)


def recoloured(x: Tensor, channels: int, matrix: np.ndarray, offset: np.ndarray) -> Tensor:
    if x.shape[-1] == channels and np.allclose(matrix, matrix[0, 0] * np.eye(3)):
        return rescaled(x, round(float(matrix[0, 0]), 12), float(offset[0]), "input_range")
    if not {x.shape[-1], channels} <= {1, 3}:
        raise ZooError(f"the source model takes {channels} channels, and {x.shape[-1]} cannot be adapted to that.")
    if channels == 1:
        matrix, offset = matrix @ np.array([[0.299], [0.587], [0.114]]), offset[:1]
    if x.shape[-1] == 1:
        matrix = matrix.sum(axis=0, keepdims=True)
    mixer = keras.layers.Conv2D(channels, 1, trainable=False, name=CHANNEL_MIXER)
    x = mixer(x)
    mixer.set_weights([matrix[None, None], offset])
    return x
