"""Uploaded pictures, under the server's limits on their kind and size."""

import re
import threading
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
from PIL import Image

from zoo._utils.threads import on_all_cores
from zoo.data.images.opening import MAX_PIXELS, opened
from zoo.data.images.reading import read_pixels
from zoo.errors import ZooError
from zoo.inference.preparing import Batch, picture_batch
from zoo.runs.card import Input
from zoo.serving import limits
from zoo.serving.forms import File
from zoo.serving.limits import Refusal

KINDS = "JPEG, PNG, WebP, AVIF, HEIC, GIF, BMP, TIFF or PPM"
# Some other formats, such as icons, are decoded before they tell their size.
_SIGNATURE = re.compile(rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP|....ftyp|GIF8|BM|II[*+]\0|MM\0[*+]|P[1-6]\s", re.DOTALL)
_A_BATCH, _FEW_PIXELS, _MANY_PIXELS = 16, 2**14, 16_000_000
_one_large_at_a_time = threading.Lock()


def _unreadable(file: File, reason: object) -> ZooError:
    return ZooError(f"cannot read {file.name}: {reason}.")


@dataclass(slots=True)
class _Picture:
    file: File
    pixels: int
    source: bytes | Image.Image


def _looked_at(file: File) -> _Picture:
    """Only its header is read."""
    if not _SIGNATURE.match(file.content):
        raise _unreadable(file, f"it is not a {KINDS} picture")
    try:
        with opened(file.content) as image:
            pixels = image.width * image.height
    except ZooError as error:
        if f"{MAX_PIXELS:,} pixels" not in str(error):
            raise _unreadable(file, error) from None
        pixels = MAX_PIXELS
    if pixels > limits.PIXELS_A_PICTURE:
        raise Refusal(413, f"{file.name} has more than {limits.PIXELS_A_PICTURE:,} pixels, the limit. Make it smaller.")
    # The reader opens a photo itself, to decode it at a reduced size. For a small PNG that would be half of the work.
    return _Picture(file, pixels, image if pixels <= _FEW_PIXELS and image.format == "PNG" else file.content)


class Pictures:
    def __init__(self, files: list[File], described: Input) -> None:
        self._pictures, self._described = list(map(_looked_at, files)), described
        pixels = sum(picture.pixels for picture in self._pictures)
        limits.require_at_most(pixels, limits.PIXELS_A_REQUEST, "pixels")
        self.count, self.is_light = len(files), pixels <= _FEW_PIXELS

    def _decoded(self, picture: _Picture) -> np.ndarray:
        try:
            with _one_large_at_a_time if picture.pixels > _MANY_PIXELS else nullcontext():
                return read_pixels(picture.source, self._described)
        except ZooError as error:
            raise _unreadable(picture.file, error) from None

    def _all_decoded(self, some: list[_Picture]) -> list[np.ndarray]:
        if self.is_light or len(some) == 1:
            return list(map(self._decoded, some))
        found = []
        for _, pixels in on_all_cores(self._decoded, some):
            if isinstance(pixels, ZooError):
                raise pixels
            found.append(pixels)
        return found

    def batches(self) -> Iterator[Batch]:
        for start in range(0, self.count, _A_BATCH):
            some = self._pictures[start : start + _A_BATCH]
            yield picture_batch([picture.file.name for picture in some], self._all_decoded(some), self._described)
