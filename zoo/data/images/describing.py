"""Choosing the size, the channels and the range in which a model will take a set of image files."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zoo._utils.threads import on_all_cores
from zoo.data.images.depth import Range, deep_values, extent, range_for
from zoo.data.images.opening import opened
from zoo.data.images.reading import open_image
from zoo.data.request import Request
from zoo.errors import ZooError
from zoo.runs.card import Input

_FILES_LOOKED_AT, _DEEP_FILES_LOOKED_AT = 48, 1000


def _of_some(look: Callable[[str], Any], paths: Sequence[str], count: int) -> list[Any]:
    """What `look` finds in files from all over the list."""
    some = [paths[index] for index in np.unique(np.linspace(0, len(paths) - 1, count).astype(int))]
    return [found for _, found in on_all_cores(look, some) if found and not isinstance(found, ZooError)]


def _extent(path: str) -> Range | None:
    with opened(path) as image:
        return None if (values := deep_values(image)) is None else extent(values)


def _depth(training: Sequence[str]) -> Range | None:
    if not _of_some(_extent, training, _FILES_LOOKED_AT):
        return None
    return range_for(_of_some(_extent, training, _DEEP_FILES_LOOKED_AT))


def _looks(path: str) -> tuple[int, int, bool]:
    """An image's height and width, perhaps reduced, and whether it has any colour."""
    image = open_image(path, 256)
    small = np.asarray(image.resize((16, 16)).convert("RGB"), np.int16)
    return image.height, image.width, bool(np.ptp(small, axis=2).max() > 2)


def choose_input(paths: Sequence[str], training: Sequence[str], request: Request) -> Input:
    """The size follows the usual picture: the same proportions, and no more pixels than it or the recipe has."""
    if request.like:
        if request.like.input.kind != "image":
            raise ZooError("the model was not trained on images, but the data is image files.")
        return request.like.input
    settings, hint = request.settings, request.hint if request.hint and request.hint.kind == "image" else None
    looks, depth = np.array(_of_some(_looks, paths, _FILES_LOOKED_AT) or [(32, 32, True)]), _depth(training)
    size = np.median(looks[:, :2], axis=0)
    if (shrink := settings.most_side / math.sqrt(size.prod())) < 1:
        size = np.round(size * shrink / 8) * 8
    sides = settings.image_size or (hint.shape[:2] if hint else np.maximum(size, 8).astype(int).tolist())
    channels = settings.channels or (
        hint.shape[2] if hint else 3 if looks[:, 2].any() and not settings.handwriting else 1
    )
    shape = (sides[0], sides[-1], channels)
    if hint and shape == hint.shape and settings.handwriting is not False:
        return hint.model_copy(update={"white": 255.0, "depth": depth, "ink_box": request.ink_box(shape, hint.ink_box)})
    return Input(kind="image", shape=shape, white=255, depth=depth, ink_box=request.ink_box(shape, None))
