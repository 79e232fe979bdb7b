"""Decoding each image once, into a cache on disk that notices changed files."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo._utils.cache import cache_folder
from zoo._utils.console import say
from zoo._utils.files import write_text
from zoo.data.disk import Rows, cached, is_whole, open_rows, write_rows
from zoo.data.images.reading import on_all_cores, read_pixels
from zoo.errors import ZooError
from zoo.runs.card import Input

READER_VERSION = 1
MOST_LOADED_BYTES = 160 * 2**20


@dataclass(frozen=True)
class Decoded:
    x: Rows
    """One row for each file that could be read."""
    digests: np.ndarray
    """A hash of each row's pixels. Copies of a picture share one."""
    errors: dict[int, str]
    """Why a file could not be read, by its place in the list."""


def _hash(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


def _stamp(path: str) -> int:
    """Changes with the file. The change time catches a copy that kept the size and the modification time."""
    try:
        stat = os.stat(path)  # noqa: PTH116 (a Path for each of 100,000 files is slow)
    except (OSError, ValueError):
        return 0
    return _hash(os.fsencode(f"{path} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"))


def _fill(folder: Path, paths: Sequence[str], stamps: list[int], described: Input, earlier: Path | None) -> None:
    """Decode the files, except those that the earlier cache holds unchanged."""
    known: dict[int, int] = {}
    if earlier and is_whole(earlier):
        known = {stamp: row for row, stamp in enumerate(np.load(earlier / "stamps.npy").tolist())}
        old = open_rows(earlier / "pixels", described.shape, np.uint8)
    if (fresh := sum(stamp not in known for stamp in stamps)) > 500:
        say(f"Decoding {fresh:,} images, once.")
    errors, digests = {}, []

    def pixels_of(index: int) -> np.ndarray:
        row = known.get(stamps[index])
        return read_pixels(paths[index], described) if row is None else old[np.array([row])][0]

    def readable() -> Iterator[np.ndarray]:
        for index, pixels in on_all_cores(pixels_of, range(len(paths))):
            if isinstance(pixels, ZooError):
                errors[index] = str(pixels)
            else:
                digests.append(_hash(pixels.tobytes()))
                yield pixels

    write_rows(folder / "pixels", readable())
    np.save(folder / "stamps.npy", np.delete(np.array(stamps, np.uint64), list(errors)))
    np.save(folder / "digests.npy", np.array(digests, np.uint64))
    (folder / "errors.json").write_text(json.dumps(list(errors.items())))


def decoded(paths: Sequence[str], described: Input, home: Path) -> Decoded:
    """The images as the model takes them. `home` is the folder or file that lists them."""
    stamps = [_stamp(path) for path in paths]
    settings = f"{READER_VERSION} {described.shape} {described.ink_box} {described.pen}".encode()
    key = hashlib.sha256(settings + np.array(stamps, np.uint64).tobytes()).hexdigest()[:32]
    latest = cache_folder("latest") / f"{_hash(settings + os.fsencode(home.resolve())):x}"
    earlier = (
        cache_folder("images") / latest.read_text(errors="ignore").strip("\0")[:32] / "whole"
        if latest.is_file()
        else None
    )
    folder = cached("images", key, lambda folder: _fill(folder, paths, stamps, described, earlier))
    write_text(latest, key)
    errors = dict(json.loads((folder / "errors.json").read_bytes()))
    x = open_rows(folder / "pixels", described.shape, np.uint8, MOST_LOADED_BYTES)
    return Decoded(x, np.load(folder / "digests.npy"), errors)
