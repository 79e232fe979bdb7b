"""The one image reader."""

from typing import Any

import numpy as np
from PIL import Image, ImageOps

from zoo.data.images.depth import Range, deep_values, eight_bit
from zoo.data.images.opening import opened
from zoo.runs.card import Crop, Input

_HANDWRITING_SIDE = 400
_ORIENTATION = 0x0112


def _opaque(image: Image.Image) -> Image.Image:
    """Lay the image on white or, if what is visible is nearly white itself, on black."""
    image = image.convert("RGBA")
    grey, alpha = np.asarray(image.convert("LA").resize((64, 64)), np.float32).transpose(2, 0, 1)
    background = Image.new("RGB", image.size, "black" if (grey * alpha).sum() > 200 * alpha.sum() else "white")
    background.paste(image, mask=image)
    return background


def _upright(image: Image.Image, depth: Range | None) -> Image.Image:
    if (values := deep_values(image)) is not None:
        exif, image = image.getexif(), Image.fromarray(eight_bit(values, depth))
        image.info["exif"] = exif.tobytes() if exif.get(_ORIENTATION, 1) != 1 else b""
    if image.getexif().get(_ORIENTATION, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.has_transparency_data:
        return _opaque(image)
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def open_image(source: Any, least_side: int, depth: Range | None = None) -> Image.Image:
    """An upright grey or RGB image. A large JPEG is decoded at a reduced size, no smaller than `least_side`.

    `depth` holds the values of black and white in a picture of more than 8 bits.
    """
    with opened(source) as image:
        if image is not source:
            image.draft(None, (least_side, least_side))
        upright = _upright(image, depth)
        upright.load()
        return upright


def open_for(source: Any, described: Input) -> Image.Image:
    side = max(described.shape[:2]) * (3 if described.crop else 1)  # Its publisher's pictures were decoded whole.
    return open_image(source, _HANDWRITING_SIDE if described.ink_box else side, described.depth)


def _cropped(image: Image.Image, height: int, width: int, crop: Crop) -> Image.Image:
    """To the pixel as timm does it."""
    wanted = int(width / crop.share), int(height / crop.share)
    if not crop.squash:
        # The side that has the least to spare gets its size.
        theirs, ours = min(zip(image.size, wanted, strict=True), key=lambda sides: sides[0] / sides[1])
        wanted = image.width * ours // theirs, image.height * ours // theirs
    left, top = round((wanted[0] - width) / 2), round((wanted[1] - height) / 2)
    how, zoom = Image.Resampling[crop.interpolation.upper()], np.divide(image.size, wanted)
    if min(left, top) < 0:
        return image.resize(wanted, how).crop((left, top, left + width, top + height))
    box = np.minimum(np.array([(left, top), (left + width, top + height)]) * zoom, image.size)
    return image.resize((width, height), how, tuple(box.ravel().tolist()))


def as_pixels(image: Image.Image, described: Input) -> np.ndarray:
    """0-255 pixels of the model's shape. The whole picture is kept, unless the model was published with a crop."""
    height, width, channels = described.shape
    if described.ink_box:
        from zoo.data.images.handwriting import as_handwriting

        if image.mode != "L" or max(image.size) >= 2 * _HANDWRITING_SIDE:
            image = image.convert("L").reduce(max(1, max(image.size) // _HANDWRITING_SIDE))
        ink = as_handwriting(np.asarray(image), (height, width), described.ink_box, described.pen)
        if channels == 1 and not described.crop:
            return ink[..., None]
        image = Image.fromarray(ink)
    image = _cropped(image, height, width, described.crop) if described.crop else image
    image = image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=3)
    return np.asarray(image.convert(("L", "LA", "RGB", "RGBA")[channels - 1])).reshape(described.shape)


def read_pixels(source: Any, described: Input) -> np.ndarray:
    """A path, an open file or a PIL image as the model takes it."""
    return as_pixels(open_for(source, described), described)
