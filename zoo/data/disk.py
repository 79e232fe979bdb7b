"""An array that stays on disk, and the cache folder that holds such arrays."""

import math
import os
import weakref
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from zoo._utils.cache import cache_folder, remove_unused, scratch_folder
from zoo._utils.console import say
from zoo._utils.files import atomic, mark_as_ours, remove_if_ours, remove_partials

LOAD_WHOLE_BYTES = 64 * 2**20
READ_BYTES = 4 * 2**20


class DiskArray:
    """Rows of a file, read on demand. A memory map would count all that it touched as our memory."""

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.path, self.shape, self.dtype = path, shape, dtype
        self.row_bytes = math.prod(shape[1:]) * dtype.itemsize
        self.nbytes = self.row_bytes * shape[0]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        order = np.argsort(rows, axis=None)
        wanted = rows.ravel()[order].astype(np.int64)
        found = np.empty((len(wanted), *self.shape[1:]), self.dtype)
        # Rows that lie close together come in one read, of bounded size.
        apart = np.diff(wanted) * self.row_bytes > self.row_bytes + 8192
        apart |= np.diff(wanted * self.row_bytes // READ_BYTES) > 0
        edges = [0, *(np.flatnonzero(apart) + 1), len(wanted)] if len(wanted) else []
        with self.path.open("rb", buffering=0) as file:
            for start, stop in pairwise(edges):
                first, last = wanted[start], wanted[stop - 1]
                file.seek(first * self.row_bytes)
                piece = np.frombuffer(file.read((last - first + 1) * self.row_bytes), self.dtype)
                found[order[start:stop]] = piece.reshape(-1, *self.shape[1:])[wanted[start:stop] - first]
        return found.reshape(*rows.shape, *self.shape[1:])


Rows = np.ndarray | DiskArray


def write_rows(path: Path, blocks: Iterable[np.ndarray]) -> None:
    with path.open("wb") as file:
        for block in blocks:
            file.write(np.ascontiguousarray(block).data)


def open_rows(path: Path, row_shape: tuple[int, ...], dtype: type, most_loaded: int = 0) -> Rows:
    """A file of up to `most_loaded` bytes is read whole."""
    size = path.stat().st_size
    shape = (size // (math.prod(row_shape) * np.dtype(dtype).itemsize), *row_shape)
    return np.fromfile(path, dtype).reshape(shape) if size <= most_loaded else DiskArray(path, shape, np.dtype(dtype))


def spooled(blocks: Iterable[np.ndarray], row_shape: tuple[int, ...], dtype: type) -> Rows:
    """The blocks as one array: in memory or, once they outgrow that, in a file that goes when the array does."""
    remaining, first, size = iter(blocks), [], 0
    for block in remaining:
        first.append(block)
        if (size := size + block.nbytes) > LOAD_WHOLE_BYTES:
            break
    else:
        return np.concatenate(first or [np.empty((0, *row_shape), dtype)])
    folder = scratch_folder()
    write_rows(path := Path(folder.name, "rows"), chain((first.pop(0) for _ in range(len(first))), remaining))
    rows = open_rows(path, row_shape, dtype)
    weakref.finalize(rows, folder.cleanup)
    return rows


def _checksum(folder: Path) -> str:
    total = 0
    for path in sorted(folder.iterdir()):
        if path.name != "checksum":
            with path.open("rb") as file:
                while block := file.read(READ_BYTES):
                    total = zlib.crc32(block, total)
    return str(total)


def is_whole(folder: Path) -> bool:
    stamp = folder / "checksum"
    return stamp.is_file() and stamp.read_bytes() == _checksum(folder).encode()


def cached(kind: str, key: str, make: Callable[[Path], None]) -> Path:
    """The cache folder for `key`. `make` fills it, once for all processes, and again if it is damaged."""
    from filelock import FileLock

    home = cache_folder(kind) / key[:32]
    with suppress(FileExistsError):
        home.mkdir()
        mark_as_ours(home)
    os.utime(home)
    folder = home / "whole"
    with FileLock(home / "lock"):
        if is_whole(folder):
            return folder
        if folder.exists():
            say(f"The cache in {home} was damaged, so it is being made again.")
            remove_if_ours(folder)
        remove_partials(home)
        remove_unused(home.parent)
        with atomic(folder) as scratch:
            scratch.mkdir()
            mark_as_ours(scratch)
            make(scratch)
            (scratch / "checksum").write_text(_checksum(scratch))
    return folder
