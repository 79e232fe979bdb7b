"""Writing files so that they appear whole or not at all, and where the caches live."""

import csv
import hashlib
import io
import itertools
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from zoo._utils.spreadsheets import as_text
from zoo.errors import ZooError

PARTIAL = ".partial-"


def cache_folder() -> Path:
    """Where decoded images and encoded tables are kept. It can be deleted whenever nothing is training."""
    if chosen := os.environ.get("ZOO_CACHE"):
        return Path(chosen).expanduser()
    import pooch

    return Path(pooch.os_cache("zoo"))


def remove_unused(folder: Path) -> None:
    """Delete the entries of a cache folder that nothing has used for two weeks."""
    for entry in folder.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - entry.stat().st_mtime > 14 * 86400:
                shutil.rmtree(entry, ignore_errors=True)


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """A temporary folder for large files. The system's own may be in memory."""
    (home := cache_folder() / "scratch").mkdir(parents=True, exist_ok=True)
    remove_unused(home)
    return tempfile.TemporaryDirectory(dir=home)


def data_folder() -> Path:
    """The folder that holds the named data sets."""
    return Path(os.environ.get("ZOO_DATA") or cache_folder()).expanduser()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write a file or folder to. It becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=path.parent) as folder:
        scratch = Path(folder, path.name)
        yield scratch
        scratch.replace(path)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    lines = io.StringIO()
    csv.writer(lines, lineterminator="\n").writerows(map(as_text, row) for row in rows)
    write_text(path, lines.getvalue())


def remove_partials(folder: Path) -> None:
    """Delete what a killed writer left behind. Only the folder's one owner may call this."""
    for leftover in list(folder.rglob(f"{PARTIAL}*")):
        shutil.rmtree(leftover, ignore_errors=True)


def refuse_to_overwrite(path: Path) -> Path:
    if path.exists():
        raise ZooError(f"{path} exists already, and the zoo overwrites nothing. Choose another name.")
    return path


def free_name(chosen: Path | None, usual: str) -> Path:
    """The path that the user chose, which must be new, or else the usual name with a number if it needs one."""
    if chosen:
        return refuse_to_overwrite(chosen)
    numbered = (Path(usual).with_stem(f"{Path(usual).stem}-{number}") for number in itertools.count(2))
    return next(path for path in itertools.chain([Path(usual)], numbered) if not path.exists())


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
