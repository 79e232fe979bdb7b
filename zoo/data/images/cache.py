"""Decoding each image once, into a cache on disk that notices changed files."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo._utils.cache import cache_folder
from zoo._utils.console import say
from zoo._utils.files import write_text
from zoo._utils.threads import on_all_cores
from zoo.data.disk import Rows, cached, is_whole, open_rows, write_rows
from zoo.data.identities import picture_groups
from zoo.data.images.copies import SIDE, thumbnail
from zoo.data.images.reading import as_pixels, open_for
from zoo.data.request import Meanwhile
from zoo.errors import ZooError
from zoo.runs.card import Input

READER_VERSION = 2
_WORTH_OVERLAPPING = 200
MOST_LOADED_BYTES = 160 * 2**20


@dataclass(frozen=True)
class Decoded:
    x: Rows
    """One row for each file that could be read."""
    digests: np.ndarray
    """A hash of each row's pixels. Copies of a picture share one."""
    thumbnails: np.ndarray
    copies: np.ndarray
    """A number for each row, which near copies share too."""
    errors: dict[int, str]
    """Why a file could not be read, by its place in the list."""


def _hash(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


def stamp_of(path: str) -> int:
    """Changes with the file. The change time catches a copy that kept the size and the modification time."""
    try:
        stat = os.stat(path)  # noqa: PTH116 (a Path for each of 100,000 files is slow)
    except OSError, ValueError:
        return 0
    return _hash(os.fsencode(f"{path} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"))


def _fill(
    folder: Path, paths: Sequence[str], stamps: list[int], described: Input, earlier: Path | None, meanwhile: Meanwhile
) -> None:
    """Decode the files, except those that the earlier cache holds unchanged."""
    known: dict[int, int] = {}
    if earlier and is_whole(earlier):
        known = {stamp: row for row, stamp in enumerate(np.load(earlier / "stamps.npy").tolist())}
        old = open_rows(earlier / "pixels", described.shape, np.uint8)
        old_thumbnails = np.load(earlier / "thumbnails.npy")
    if (fresh := sum(stamp not in known for stamp in stamps)) > 500:
        say(f"Decoding {fresh:,} images, once.")
    errors, digests = dict[int, str](), list[int]()
    thumbnails = np.empty((len(paths), SIDE, SIDE), np.uint8)

    def pixels_of(index: int) -> tuple[np.ndarray, np.ndarray]:
        if (row := known.get(stamps[index])) is not None:
            return old[np.array([row])][0], old_thumbnails[row]
        image = open_for(paths[index], described)
        return as_pixels(image, described), thumbnail(image)

    def readable() -> Iterator[np.ndarray]:
        for index, result in on_all_cores(pixels_of, range(len(paths))):
            if isinstance(result, ZooError):
                errors[index] = str(result)
            else:
                pixels, thumbnails[len(digests)] = result
                digests.append(_hash(pixels.tobytes()))
                yield pixels

    with meanwhile() if fresh > _WORTH_OVERLAPPING else nullcontext():
        write_rows(folder / "pixels", readable())
    np.save(folder / "stamps.npy", np.delete(np.array(stamps, np.uint64), list(errors)))
    np.save(folder / "digests.npy", np.array(digests, np.uint64))
    np.save(folder / "thumbnails.npy", thumbnails[: len(digests)])
    np.save(folder / "copies.npy", picture_groups(thumbnails[: len(digests)]) if digests else [])
    (folder / "errors.json").write_text(json.dumps(list(errors.items())))


def decoded(paths: Sequence[str], described: Input, home: Path, meanwhile: Meanwhile = nullcontext) -> Decoded:
    """The images as the model takes them. `home` is the folder or file that lists them."""
    stamps = [stamp_of(path) for path in paths]
    settings = f"{READER_VERSION} {described.model_dump_json()}".encode()
    key = hashlib.sha256(settings + np.array(stamps, np.uint64).tobytes()).hexdigest()[:32]
    latest = cache_folder("latest") / f"{_hash(settings + os.fsencode(home.resolve())):x}"
    earlier = (
        cache_folder("images") / latest.read_text(errors="ignore").strip("\0")[:32] / "whole"
        if latest.is_file()
        else None
    )
    folder = cached("images", key, lambda folder: _fill(folder, paths, stamps, described, earlier, meanwhile))
    write_text(latest, key)
    errors = dict(json.loads((folder / "errors.json").read_bytes()))
    x = open_rows(folder / "pixels", described.shape, np.uint8, MOST_LOADED_BYTES)
    digests, thumbnails, copies = (np.load(folder / f"{name}.npy") for name in ("digests", "thumbnails", "copies"))
    return Decoded(x, digests, thumbnails, copies, errors)
