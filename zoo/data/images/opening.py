"""Opening an image file with Pillow, under the zoo's limit on its size and with a clear reason for each failure."""

import io
import os
import struct
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from PIL import Image, TiffImagePlugin

from zoo.errors import ZooError, import_extra

MAX_PIXELS = 260_000_000
# Pillow knows these too, but they are no pictures, or another program would be run to draw them.
_NOT_READ = ("BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF")
_HEIF_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif", b"ftypmsf")

_large = threading.Lock()


def has_picture_suffix(name: str) -> bool:
    """Loading all of Pillow's formats takes a tenth of a second, so the usual ones are settled first."""
    suffix = "." + name.lower().rpartition(".")[2] * ("." in name)
    if suffix in (".jpg", ".jpeg", ".png", ".mpo", ".heic", ".heif", ".hif"):
        return True
    kind = Image.registered_extensions().get(suffix) if 1 < len(suffix) < 7 and suffix[1].isalpha() else None
    return kind in Image.OPEN and kind not in _NOT_READ


def _formats() -> Iterator[str]:
    for load in (Image.preinit, Image.init):
        load()
        yield from list(Image.ID)


@contextmanager
def _with_our_limit() -> Iterator[None]:
    """Pillow's is below the 200 megapixels that phones take. It is the whole process's, so it is put back at once."""
    with _large:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


@_with_our_limit()
def _by_content(file: IO[bytes], suffix: str) -> Image.Image | None:
    """As `Image.open`, but it takes no text file for a picture."""
    start = file.read(16)
    for kind in _formats():
        make, accepts = Image.OPEN[kind]
        # The few formats with no signature go by the file's name.
        is_likely = accepts(start) is True if accepts else Image.EXTENSION.get(suffix) == kind
        if is_likely and kind not in _NOT_READ:
            with suppress(SyntaxError, IndexError, TypeError, struct.error):
                file.seek(0)
                return make(file, "")
    file.seek(0)
    if start[4:11] in _HEIF_BRANDS:
        return import_extra("pillow_heif", "heic").HeifImageFile(file)
    if start[:4] in TiffImagePlugin.PREFIXES and start[2:4] in (b"*\0", b"\0*"):
        raise ZooError(f"it is a TIFF of {_tiff_samples(file)}, which Pillow cannot read. Save it with 8 or 16 bits")
    return None


def _tiff_samples(file: IO[bytes]) -> str:
    tags = TiffImagePlugin.ImageFileDirectory_v2(file.read(8))
    file.seek(tags.next)
    tags.load(file)
    kind = {2: "int", 3: "float"}.get(tags.get(TiffImagePlugin.SAMPLEFORMAT, (1,))[0], "uint")
    channels = tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1)
    return f"{kind}{tags[TiffImagePlugin.BITSPERSAMPLE][0]} samples in {channels} channel{'s' * (channels > 1)}"


def has_picture_inside(path: str) -> bool:
    """For a file whose name does not say so."""
    with suppress(Exception), Path(path).open("rb") as file:
        return _by_content(file, "") is not None
    return False


@contextmanager
def opened(source: Any) -> Iterator[Image.Image]:
    """A path, bytes, an open file or a PIL image, to be decoded inside the block."""
    try:
        with ExitStack() as stack:
            if isinstance(source, str | os.PathLike):
                source = _by_content(stack.enter_context(Path(source).open("rb")), Path(source).suffix.lower())
            elif isinstance(source, bytes | bytearray):
                source = _by_content(io.BytesIO(source), "")
            elif not isinstance(source, Image.Image):
                source = _by_content(source if source.seekable() else io.BytesIO(source.read()), "")
            if source is None:
                raise ZooError("it is not an image of a kind that Pillow reads")
            if source.width * source.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if source.width * source.height > 80_000_000:
                stack.enter_context(_with_our_limit())  # Some decoders check it again.
            yield source
    except ZooError:
        raise
    except Image.DecompressionBombError:
        raise ZooError(f"it has more than {MAX_PIXELS:,} pixels, the limit") from None
    except Exception as error:  # Each decoder has its own errors for a damaged file.
        raise ZooError(getattr(error, "strerror", None) or f"it is damaged ({error})") from None
