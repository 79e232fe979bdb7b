"""Whatever a user has, as batches that a model takes, following its card."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from zoo._utils.console import say
from zoo._utils.names import TABLE_SUFFIXES
from zoo.data.arrays.reading import as_batch, as_numbers, pixel_factor, read_numpy, require_finite, scaled
from zoo.errors import ZooError
from zoo.inference.finding import find_model
from zoo.runs.card import Input

_VALUES_A_BATCH = 2**20
type OnError = Callable[[ZooError], None]


@dataclass(frozen=True)
class Batch:
    names: Sequence[str]
    x: np.ndarray
    values: Any = None
    """Of a table, its rows before they were encoded."""


def raise_it(error: ZooError) -> None:
    raise error


def _is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def _is_picture(item: Any) -> bool:
    is_content = isinstance(item, bytes | bytearray) or hasattr(item, "getexif") or hasattr(item, "read")
    return is_content or (_is_path(item) and not os.fspath(item).lower().endswith(".npy"))


def checked_array(values: Any, described: Input, what: str = "the input") -> np.ndarray:
    x = as_batch(as_numbers(values, what), described.shape)
    if described.white:
        return scaled(x, pixel_factor(x, described.white, what))
    require_finite(x, what)
    return x


def _rows_a_batch(described: Input) -> int:
    return int(np.clip(_VALUES_A_BATCH // np.prod(described.shape), 1, 4096))


def picture_batch(names: Sequence[str], pixels: Sequence[np.ndarray], described: Input) -> Batch:
    """From the image reader's 0-255 to the model's own range."""
    return Batch(names, scaled(np.array(pixels, np.float32), (described.white or 255) / 255))


def _picture_batches(items: Iterator[Any], described: Input, on_error: OnError, report_empty: bool) -> Iterator[Batch]:
    from zoo._utils.threads import on_all_cores
    from zoo.data.images.finding import image_files
    from zoo.data.images.reading import read_pixels

    def expanded() -> Iterator[Any]:
        for item in items:
            if _is_path(item) and Path(item).suffix.lower() in TABLE_SUFFIXES and Path(item).is_file():
                from zoo.data.images.listings import listed_files

                yield from listed_files(Path(item), columns=1)
                continue
            if not (_is_path(item) and Path(item).is_dir()):
                yield item
                continue
            others: list[str] = []
            files = image_files(Path(item), others.append)
            yield from (first := list(islice(files, 1)))
            yield from files
            if others and report_empty:
                say(f"Passed over in {item}, as no images: {len(others):,}, such as {others[0]}.")
            if not first and report_empty:
                on_error(ZooError(f"{item} has no image files."))

    def readable() -> Iterator[tuple[str, np.ndarray]]:
        for item, pixels in on_all_cores(lambda item: read_pixels(item, described), expanded()):
            name = os.fspath(item) if _is_path(item) else str(getattr(item, "name", "image"))
            if isinstance(pixels, ZooError):
                on_error(ZooError(f"cannot read {name}: {pixels}."))
            else:
                yield name, pixels

    if described.kind != "image":
        raise ZooError(f"this model was not trained on pixels, so it takes arrays of the shape {described.shape}.")
    pictures = readable()
    while group := list(islice(pictures, min(256, _rows_a_batch(described)))):
        names, pixels = zip(*group, strict=True)
        yield picture_batch(names, pixels, described)


def _array_batches(item: Any, described: Input) -> Iterator[Batch]:
    if not _is_path(item):
        x = checked_array(item, described)
        yield Batch([str(row + 1) for row in range(len(x))], x)
        return
    if not Path(item).is_file():
        raise ZooError(f"cannot read {item}: there is no such file.")
    try:
        whole = as_batch(as_numbers(read_numpy(Path(item)), "it"), described.shape)
    except ZooError as error:
        raise ZooError(f"cannot read {item}: {error}") from None
    factor, size = pixel_factor(whole, described.white, os.fspath(item)), _rows_a_batch(described)
    for start in range(0, len(whole), size):
        x = scaled(whole[start : start + size], factor)
        require_finite(x, os.fspath(item), start)
        yield Batch([f"{item}[{row}]" for row in range(start, start + len(x))], x)


def _table_batches(inputs: Any, described: Input, on_error: OnError) -> Iterator[Batch]:
    """An array of the model's own width is taken as prepared already."""
    from zoo.inference.table_rows import table_batches

    is_files = isinstance(inputs, list | tuple) and all(
        isinstance(item, os.PathLike) or (_is_path(item) and Path(item).suffix[1:2].isalpha()) for item in inputs
    )
    for item in inputs if is_files else [inputs]:
        try:
            is_prepared = (
                isinstance(item, np.ndarray) and item.dtype.kind in "buif" and item.shape[-1:] == described.shape
            )
            if (is_prepared and np.isfinite(item).all()) or (_is_path(item) and not _is_picture(item)):
                yield from _array_batches(item, described)
            else:
                yield from (Batch(*found) for found in table_batches(item, described))
        except ZooError as error:
            on_error(error)


def batches(inputs: Any, described: Input, on_error: OnError = raise_it, report_empty: bool = True) -> Iterator[Batch]:
    """Arrays, PIL images, files, folders or table rows: one, or a list of them. Files are read as needed."""
    if described.kind == "table":
        yield from _table_batches(inputs, described, on_error)
        return
    items = list(inputs) if isinstance(inputs, list | tuple | Iterator) and not _is_picture(inputs) else [inputs]
    if isinstance(inputs, np.ndarray) and inputs.dtype.kind == "U":
        items = inputs.ravel().tolist()
    if items and not any(_is_path(item) or _is_picture(item) or isinstance(item, np.ndarray) for item in items):
        items = [items if len(items) > 1 or isinstance(inputs, list | tuple) else inputs]
    if len(items) > 1 and all(isinstance(item, np.ndarray) and item.shape == items[0].shape for item in items):
        items = [np.stack(items)] if items[0].size == np.prod(described.shape) and len(items[0]) > 1 else items
    for pictures, group in groupby(items, _is_picture):
        if pictures:
            yield from _picture_batches(group, described, on_error, report_empty)
            continue
        for item in group:
            try:
                yield from _array_batches(item, described)
            except ZooError as error:
                on_error(error)


def as_array(inputs: Any, described: Input) -> np.ndarray:
    found = [batch.x for batch in batches(inputs, described)]
    return np.concatenate(found or [np.empty((0, *described.shape))], dtype=np.float32)


def prepare(model: str | Path, inputs: Any) -> np.ndarray:
    """Files, images, arrays or table rows as the float32 array that the model takes.

    x = zoo.prepare("mnist_best", ["seven.png", "two.jpg"])
    """
    return as_array(inputs, find_model(model).card.input)
