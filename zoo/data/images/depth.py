"""Pictures of more than 8 bits, which Pillow would clip. Their black and white come from the training set."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

type Range = tuple[float, float]
_USUAL_WHITES = (1.0, 255.0, 1023.0, 4095.0, 16383.0, 65535.0)
_OTHER_BYTE = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B" if np.little_endian else ";16L"}


def _with_low_bytes(image: Any) -> np.ndarray | None:
    """Pillow keeps only the high byte of 16-bit colour. Told that the bytes are swapped, it keeps the low."""
    modes = [tile.args if isinstance(tile.args, str) else (tile.args or [""])[0] for tile in getattr(image, "tile", ())]
    if image.mode != "RGB" or not modes or str(modes[0])[-4:] not in _OTHER_BYTE:
        return None
    image.fp.seek(0)
    again, mode = type(image)(image.fp), modes[0][:-4] + _OTHER_BYTE[modes[0][-4:]]
    again.tile = [
        tile._replace(args=mode if isinstance(tile.args, str) else (mode, *tile.args[1:])) for tile in again.tile
    ]
    return np.asarray(again) + np.asarray(image) * np.uint16(256)


def deep_values(image: Image.Image) -> np.ndarray | None:
    """None for a picture of 8 bits."""
    return np.asarray(image) if image.mode.startswith(("I", "F")) else _with_low_bytes(image)


def extent(values: np.ndarray) -> Range:
    """The darkest and the lightest value, but for a few dead or hot pixels."""
    some = values.ravel()[:: max(1, values.size // 100_000) | 1]
    finite = some[np.isfinite(some)].astype(np.float64)
    darkest, lightest = np.percentile(finite, [0.1, 99.9]) if finite.size else (0, 1)
    return float(darkest), float(lightest)


def range_for(extents: Sequence[Range], margin: float = 0.05) -> Range:
    """From 0 to a usual white if the pictures fill a good part of that, and otherwise the band that they lie in."""
    low, high = min(low for low, _ in extents), max(high for _, high in extents)
    white = next((white for white in _USUAL_WHITES if high <= 1.1 * white), np.inf)
    if -0.1 * white <= low and (high - low >= 0.2 * white or (low == high and white < np.inf)):
        return 0.0, white
    room = margin * (high - low) or 1.0
    return low - room, high + room


def eight_bit(values: np.ndarray, depth: Range | None) -> np.ndarray:
    """With no `depth` from training, or for floats of 0-1 where training had large values, the picture's own."""
    if depth is None or (values.dtype.kind == "f" and depth[1] >= 255 and extent(values)[1] <= 1.1):
        depth = range_for([extent(values)])
    levels = (values.astype(np.float32) - np.float32(depth[0])) * np.float32(255 / (depth[1] - depth[0]))
    return np.clip(np.nan_to_num(levels + 0.5), 0, 255).astype(np.uint8)
