"""Arrays as a data source: from Python, an `.npz` file, or a folder of `.npy` files."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.arrays.reading import as_batch, as_numbers, pixel_factor, read_numpy, require_finite, scaled
from zoo.data.arrays.targets import ArrayTargets
from zoo.data.disk import READ_BYTES
from zoo.data.examples import TEST, TRAIN, VALIDATION, Encoded, Examples, Source
from zoo.data.identities import Identities, blocks_of, identify_rows, row_keys
from zoo.data.request import Request
from zoo.data.scaling import standardizing, white_of
from zoo.errors import ZooError, listing
from zoo.runs.card import Input

_SUFFIXES = {"": TRAIN, "_train": TRAIN, "_val": VALIDATION, "_valid": VALIDATION, "_validation": VALIDATION,
             "_test": TEST}  # fmt: skip


def holds_arrays(path: Path) -> bool:
    if path.is_dir():
        return any(file.name.lower() in ("x_train.npy", "x.npy") for file in path.iterdir())
    return path.suffix.lower() in (".npz", ".npy")


def read_array_files(path: Path, request: Request) -> Source:
    if path.is_dir():
        names = {f"{letter}{suffix}.npy" for letter in "xy" for suffix in _SUFFIXES}
        arrays = {file.stem: read_numpy(file) for file in path.iterdir() if file.name.lower() in names}
    else:
        arrays = read_numpy(path)
    if not isinstance(arrays, dict):
        raise ZooError(f"{path} is one array, with no labels. Give a folder with x_train.npy and y_train.npy.")
    return array_source(arrays, str(path), request)


def from_python(data: Any, request: Request) -> Source:
    """`(x, y)`, `((x_train, y_train), (x_test, y_test))`, those four in a row, or a dict by those names."""
    if (
        isinstance(data, Sequence)
        and len(data) == 2
        and all(isinstance(half, tuple) and len(half) == 2 for half in data)
    ):
        data = (*data[0], *data[1])
    if isinstance(data, Sequence) and len(data) in (2, 4):
        data = dict(zip(("x_train", "y_train", "x_test", "y_test"), data, strict=False))
    if not isinstance(data, Mapping):
        raise ZooError("data must be a name, a path, (x, y) or ((x_train, y_train), (x_test, y_test)).")
    return array_source(data, "arrays", request)


def _parts(arrays: Mapping[str, Any], name: str) -> list[tuple[int, np.ndarray, np.ndarray]]:
    arrays = {key.lower(): value for key, value in arrays.items()}
    parts = []
    for suffix, part in _SUFFIXES.items():
        x_key, y_key = f"x{suffix}", f"y{suffix}"
        if (x_key in arrays) != (y_key in arrays):
            raise ZooError(f"{name} has only one of {x_key} and {y_key}. Add the other.")
        if x_key not in arrays:
            continue
        x, y = as_numbers(arrays[x_key], f"{name}: {x_key}"), np.asarray(arrays[y_key])
        if not x.ndim or not y.ndim or not x.size:
            raise ZooError(f"{name}: {x_key} or {y_key} is empty.")
        if len(x) != len(y):
            raise ZooError(f"{name}: {x_key} has {len(x):,} rows but {y_key} has {len(y):,}. Give one label a row.")
        step = max(1, READ_BYTES * len(x) // x.nbytes)
        for start in range(0, len(x), step):
            require_finite(x[start : start + step], f"{name}: {x_key}", start)
        require_finite(y, f"{name}: {y_key}")
        if y.dtype.kind == "O":
            if not all(isinstance(label, str | bytes | Real | np.bool_) and label == label for label in y.flat):
                raise ZooError(f"{name}: {y_key} holds None or NaN. Remove the rows that have no label.")
            y = np.array(y.tolist())
        parts.append((part, x[:, None] if x.ndim == 1 else x, y[:, 0] if y.shape[1:] == (1,) else y))
    if not parts:
        raise ZooError(f"{name} needs the arrays x_train and y_train, but has: {listing(arrays) or 'none'}.")
    return parts


def _picture_shape(shape: tuple[int, ...], wanted: bool) -> tuple[int, ...] | None:
    """The rows, columns and channels of one example, if it is a picture."""
    if len(shape) == 3 and shape[2] <= 4:
        return shape
    if len(shape) == 3 and shape[0] == 1:
        return (*shape[1:], 1)
    if len(shape) == 3 and shape[0] == 3:
        raise ZooError(f"the images are {shape}, channels first. Move the channels last: x.transpose(0, 2, 3, 1).")
    if len(shape) == 2:
        return (*shape, 1)
    for channels in (1, 3) if len(shape) == 1 and wanted else ():
        side = math.isqrt(shape[0] // channels)
        if side >= 4 and side * side * channels == shape[0]:
            return side, side, channels
    return None


def _look_like_pictures(images: np.ndarray) -> bool:
    """Pixels come in a few hundred levels or lie in 0-1, and each is like its neighbours, both down and across."""
    values = images[:: -(-len(images) // 200)].astype(np.float32)
    if values.max() > 1 and (values.max() > 65535 or (values % 1).any()):
        return False
    values -= values.mean(axis=0)
    down, across = values[:, 1:] * values[:, :-1], values[:, :, 1:] * values[:, :, :-1]
    return bool(min(down.mean(), across.mean()) > 0.3 * np.mean(values**2))


def _white(x: np.ndarray, picture: tuple[int, ...] | None, wanted: bool) -> float | None:
    """The value of white, if these are pixels. Their shape alone does not tell: a table may have 64 columns."""
    if x.min() < 0 or not (shape := picture or _picture_shape(x.shape[1:], wanted=True)):
        return None
    is_sure = wanted or x.ndim == 4 or (x.ndim == 3 and x.dtype == np.uint8)
    return (
        white_of(float(x.max()))
        if is_sure or (min(shape[:2]) >= 8 and _look_like_pictures(x.reshape(-1, *shape)))
        else None
    )


def _identified(x: np.ndarray, white: float | None, y: np.ndarray) -> tuple[Identities, np.ndarray | None]:
    """Pixels are known by their nearest byte, so that it does not matter in which range or type they come."""
    if white and white <= 255 and x.dtype != np.uint8:
        blocks: Iterator[np.ndarray] = (
            np.round(block * (255 if white <= 1 else 1)).astype(np.uint8) for block in blocks_of(x)
        )
    else:
        blocks = blocks_of(x)
    return identify_rows(x, np.concatenate(list(map(row_keys, blocks))), y)


def _joined(arrays: list[np.ndarray], what: str) -> np.ndarray:
    if len({array.shape[1:] for array in arrays}) > 1:
        raise ZooError(f"{what} differ in shape between the splits: {listing(a.shape for a in arrays)}.")
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def array_source(arrays: Mapping[str, Any], name: str, request: Request, *, ink_box: int | None = None) -> Source:
    parts = _parts(arrays, name)
    first = parts[0][1]
    picture = _picture_shape(first.shape[1:], request.images)
    shape = request.like.input.shape if request.like else picture or first.shape[1:]
    white = request.like.input.white if request.like else _white(first, picture, request.images)
    batches = (scaled(as_batch(x, shape), pixel_factor(x, white, f"{name}: the input")) for _, x, _ in parts)
    x = _joined(list(batches), f"{name}: the inputs")
    is_bytes = x.dtype.kind != "f" and white is not None and x.min() >= 0 and x.max() <= 255
    x = np.ascontiguousarray(x, np.uint8 if is_bytes else np.float32)
    labels = _joined([y for _, _, y in parts], f"{name}: the labels")
    are_classes = bool(picture) and labels.ndim == 1 and labels.dtype.kind in "bui"
    targets = request.read_targets(ArrayTargets(labels, name, are_classes))

    def encode(train_rows: np.ndarray) -> Encoded:
        kind = "image" if picture and white else "array"
        described = Input(kind=kind, shape=shape, white=white, ink_box=request.ink_box(shape, ink_box))  # type: ignore[arg-type]
        if white:
            return Encoded(x, described, 1 / white)
        if request.like or not request.settings.standardize:
            return Encoded(x, described)
        return Encoded(x, described, *standardizing(Examples(x, train_rows, train_rows)))

    digest = hashlib.sha256(x.data if request.fingerprint else b"")
    digest.update(targets.y.tobytes() + repr(targets.classes).encode())
    membership = np.concatenate([np.full(len(y), part, np.int8) for part, _, y in parts])
    identities, copies = _identified(x, white, targets.y) if request.fingerprint else (None, None)
    return Source(
        name=name,
        targets=targets,
        encode=encode,
        fingerprint=digest.hexdigest(),
        parts=membership,
        identities=identities,
        copies=copies,
    )
