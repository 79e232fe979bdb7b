"""Reading NumPy files, and fitting arrays to a model's input shape."""

import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from zoo.errors import ZooError


def read_numpy(path: Path) -> Any:
    """A `.npy` file as a memory map, or an `.npz` file as a dict. Pickles are refused: they can run code."""
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if "object" in str(error).lower() and "pickled (object)" not in str(error):
            raise ZooError(
                f"{path} holds pickled objects, which can run code, so the zoo does not open it. "
                "Save plain arrays instead, such as np.asarray(x, dtype=float) or labels.astype(str)."
            ) from None
        if "pickle" in str(error):
            raise ZooError(f"{path} is pickled or no NumPy file. Save plain arrays with np.savez.") from None
        raise ZooError(f"{path} is damaged or truncated ({error}). Copy or save it again.") from None


def as_numbers(values: Any, what: str) -> np.ndarray:
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float32)
    except (ValueError, TypeError) as error:
        raise ZooError(f"{what} must be numbers, with the same shape for every example ({error}).") from None
    if array.dtype.kind not in "buif":
        raise ZooError(f"{what} must be numbers, but holds {array.dtype}.")
    return array


def require_finite(array: np.ndarray, what: str, first_row: int = 0) -> None:
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        row = first_row + int(np.argwhere(~np.isfinite(array))[0][0])
        raise ZooError(f"{what} holds NaN or infinity, first in row {row}. Fill or remove those values.")


def as_batch(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """One example or many, flat or with or without a channel axis, as a batch of the given shape."""
    layouts = [shape, (math.prod(shape),)]
    if len(shape) == 3 and shape[2] == 1:
        layouts += [shape[:2], (1, *shape[:2])]
    side = math.isqrt(shape[0])
    if len(shape) == 1 and side > 1 and side * side == shape[0]:
        layouts += [(side, side), (side, side, 1)]
    if array.shape[1:] in layouts or array.shape in layouts:
        return array.reshape(-1, *shape)
    expected = ", ".join(map(str, shape))
    raise ZooError(f"the array has the shape {array.shape}, but the model takes (n, {expected}).")


def pixel_factor(values: np.ndarray, white: float | None, what: str) -> float:
    """What brings these pixels into the model's range. Their largest tells 0-1 from 0-255.

    Resampling may overshoot a little. Values further out, such as standardized ones, are refused.
    """
    if not white or not values.size:
        return 1.0
    least, peak = 0 if values.dtype.kind in "bu" else float(values.min()), float(values.max())
    if not math.isfinite(least + peak):
        require_finite(values, what)
    if least < -0.15 * max(peak, 0) or peak > (300 if white in (1, 255) else max(2 * white, 300)):
        raise ZooError(
            f"{what} has values from {least:.4g} to {peak:.4g}, but pixels are from 0 to 1, or to {max(white, 255):g}."
        )
    if white > 1 and 0 < peak <= 1.15:
        return white
    return white / 255 if white <= 32 and peak > 2 * white else 1.0


def scaled(values: np.ndarray, factor: float) -> np.ndarray:
    return values if factor == 1 else values * np.float32(factor)
