"""Finding the image files in a folder."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from zoo.data.images.opening import has_picture_inside, has_picture_suffix

_SYSTEM_FILES = ("__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini")


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_FILES


def leads_back(link: Path, top: Path) -> bool:
    """Whether a link leads to a folder above `top`, or to one that a walk from `top` reaches anyway."""
    target, top = Path(os.path.realpath(link)), top.resolve()
    is_inside = target.is_relative_to(top) and not any(map(is_hidden, target.relative_to(top).parts))
    return is_inside or top.is_relative_to(target) or link.parent.resolve().is_relative_to(target)


def contents(folder: Path, top: Path, on_other: Callable[[str], None]) -> tuple[list[str], list[Path]]:
    """The images and the folders that are directly in a folder, in order of name. Hidden ones are passed over."""
    files, folders = [], []
    with os.scandir(folder) as entries:
        for entry in sorted((entry for entry in entries if not is_hidden(entry.name)), key=lambda entry: entry.name):
            path, is_link = f"{folder}{os.sep}{entry.name}", entry.is_symlink()
            is_broken = is_link and not os.path.exists(path)  # noqa: PTH110 (a Path raises on some loops)
            if not is_broken and entry.is_dir() and not (is_link and leads_back(Path(path), top)):
                folders.append(Path(path))
            elif has_picture_suffix(entry.name) and (is_broken or entry.is_file()):
                files.append(path)  # A broken link is reported when it is read.
            elif not is_broken and entry.is_file() and has_picture_inside(path):
                files.append(path)
            else:
                on_other(path)
    return files, folders


def image_files(
    folder: Path, on_other: Callable[[str], None] = lambda _: None, top: Path | None = None
) -> Iterator[str]:
    """The images in a folder and below it. `on_other` gets each path that is no image, or cannot be followed."""
    waiting, visited = [folder], set()
    while waiting:
        if (real := (current := waiting.pop()).resolve()) in visited:
            continue
        visited.add(real)
        try:
            files, folders = contents(current, top or folder, on_other)
        except PermissionError:
            on_other(str(current))
            continue
        yield from files
        waiting += reversed(folders)
