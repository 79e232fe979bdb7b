"""Writing files so that they appear whole or not at all, and telling the zoo's folders from anyone else's."""

import csv
import hashlib
import io
import itertools
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from zoo._utils.spreadsheets import as_text
from zoo.errors import ZooError

_PARTIAL, _MARK = ".partial-", ".made-by-zoo"


def mark_as_ours(folder: Path) -> None:
    """Only for a folder that the zoo has just made. No folder without this mark is ever deleted whole."""
    (folder / _MARK).touch()


def remove_if_ours(folder: Path) -> None:
    if not folder.is_symlink() and (folder / _MARK).is_file():
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def atomic(path: Path, *, new: bool = False) -> Iterator[Path]:
    """Yield a scratch path to write a file or folder to. It becomes `path` only if the block succeeds.

    A path that the user chose must be `new`: then nothing is replaced, not even what appears there meanwhile.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_PARTIAL, dir=path.parent) as folder:
        mark_as_ours(Path(folder))
        scratch = Path(folder, path.name)
        yield scratch
        if new:
            refuse_to_overwrite(path)
        if new and scratch.is_file():
            path.touch(exist_ok=False)  # Takes the name in one step. A folder can replace only an empty one.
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
    for leftover in list(folder.rglob(f"{_PARTIAL}*")):
        remove_if_ours(leftover)


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def refuse_to_overwrite(path: Path) -> Path:
    if os.path.lexists(path):
        raise ZooError(f"{path} exists already, and the zoo overwrites nothing. Choose another name.")
    return path


def free_name(chosen: Path | None, usual: str) -> Path:
    """The path that the user chose, which must be new, or else the usual name with a number if it needs one."""
    if chosen:
        return refuse_to_overwrite(chosen)
    numbered = (Path(usual).with_stem(f"{Path(usual).stem}-{number}") for number in itertools.count(2))
    return next(path for path in itertools.chain([Path(usual)], numbered) if not os.path.lexists(path))


def sha256(path: Path) -> str:
    """Of a file, or of a folder's names and contents."""
    if path.is_dir():
        files = {each.relative_to(path).as_posix(): sha256(each) for each in sorted(path.rglob("*")) if each.is_file()}
        return hashlib.sha256(repr(files).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
