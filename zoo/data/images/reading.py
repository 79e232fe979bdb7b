"""The one image reader."""

import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pillow_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from zoo._utils.machine import cores
from zoo.errors import ZooError
from zoo.runs.card import Input

MAX_PIXELS = 260_000_000
SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".heic", ".heif")
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "HEIF")
_HANDWRITING_SIDE = 400

pillow_heif.register_heif_opener()
Image.init()
# Pillow's own limit is below the 200 megapixels that phones take. Ours is checked in `open_image`.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")

Item = TypeVar("Item")
Result = TypeVar("Result")


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def image_files(folder: Path, _inside: tuple[Path, ...] = ()) -> Iterator[str]:
    """The images in a folder and below it, in order of name. Hidden files and other kinds are passed over."""
    if folder.resolve() in _inside:
        return
    folders, files = [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            if is_hidden(entry.name):
                continue
            if entry.is_dir():
                folders.append(entry.name)
            elif entry.name.lower().endswith(SUFFIXES):
                files.append(entry.name)
    yield from (f"{folder}{os.sep}{name}" for name in sorted(files))
    for name in sorted(folders):
        yield from image_files(folder / name, (*_inside, folder.resolve()))


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's `convert` would clip deep images to white."""
    values = np.asarray(image)
    peak = values.max()
    white = 65535 if image.mode.startswith("I;16") or peak > 255 else 1 if image.mode == "F" and peak <= 1 else 255
    return Image.fromarray(np.clip(values * np.float32(255 / white) + 0.5, 0, 255).astype(np.uint8))


def _opaque(image: Image.Image) -> Image.Image:
    """Lay the image on white or, if what is visible is nearly white itself, on black."""
    image = image.convert("RGBA")
    grey, alpha = np.asarray(image.convert("LA").resize((64, 64)), np.float32).transpose(2, 0, 1)
    background = Image.new("RGB", image.size, "black" if (grey * alpha).sum() > 200 * alpha.sum() else "white")
    background.paste(image, mask=image)
    return background


def _upright(image: Image.Image) -> Image.Image:
    if image.getexif().get(0x0112, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        return _eight_bit(image)
    if image.has_transparency_data:
        return _opaque(image)
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def open_image(source: Any, least_side: int) -> Image.Image:
    """An upright grey or RGB image. A large JPEG is decoded at a reduced size, no smaller than `least_side`."""
    if isinstance(source, Image.Image):
        return _upright(source)
    try:
        with Image.open(source, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image.draft(None, (least_side, least_side))
            image.load()
            return _upright(image)
    except Image.DecompressionBombError:
        raise ZooError(f"it has more than {MAX_PIXELS:,} pixels, the limit") from None
    except UnidentifiedImageError:
        raise ZooError("it is not a JPEG, PNG, WebP, BMP, GIF, TIFF or HEIC image") from None
    except Exception as error:  # Each decoder has its own errors for a damaged file.
        raise ZooError(getattr(error, "strerror", None) or f"it is damaged ({error})") from None


def read_pixels(source: Any, described: Input) -> np.ndarray:
    """A path or a PIL image as 0-255 pixels of the model's shape. The whole picture is kept, never a crop."""
    height, width, channels = described.shape
    if described.ink_box:
        from zoo.data.images.handwriting import as_handwriting

        image = open_image(source, _HANDWRITING_SIDE).convert("L")
        image = image.reduce(max(1, max(image.size) // _HANDWRITING_SIDE))
        image = Image.fromarray(as_handwriting(np.asarray(image), (height, width), described.ink_box, described.pen))
    else:
        image = open_image(source, max(height, width))
    image = image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=3)
    return np.asarray(image.convert(("L", "LA", "RGB", "RGBA")[channels - 1])).reshape(described.shape)


def on_all_cores(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[tuple[Item, Result | ZooError]]:
    """Each item with its result or its error, in order. Only a few are in flight, so memory stays flat."""

    def attempt(item: Item) -> tuple[Item, Result | ZooError]:
        try:
            return item, function(item)
        except ZooError as error:
            return item, error

    remaining = iter(items)
    with ThreadPoolExecutor(cores()) as pool:
        flying: deque[Any] = deque()
        # Groups grow, so that a few large photos use all cores and many small ones share the cost of a task.
        for sent in range(10**9):
            if group := list(islice(remaining, min(32, 1 + sent // 8))):
                flying.append(pool.submit(lambda group: [attempt(item) for item in group], group))
            if flying and (not group or len(flying) > 4 * cores()):
                yield from flying.popleft().result()
            if not flying:
                return
