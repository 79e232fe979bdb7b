"""Where decoded images and encoded tables are kept. It can all be deleted whenever nothing is running."""

import functools
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from zoo._utils.files import mark_as_ours, remove_if_ours

_UNUSED_SECONDS = 14 * 86400


def _chosen_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("ZOO_CACHE") or platformdirs.user_cache_dir("zoo")).expanduser()


def data_folder() -> Path:
    """The folder that holds the named data sets."""
    return Path(os.environ.get("ZOO_DATA") or _chosen_folder()).expanduser()


@functools.cache
def _for_this_process() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="zoo-")


def cache_folder(kind: str) -> Path:
    """It is hidden, since `ZOO_CACHE` may be a folder of the user's. If it is read-only, a temporary one stands in."""
    folder = _chosen_folder() / ".zoo" / kind
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        (folder := Path(_for_this_process().name, kind)).mkdir(exist_ok=True)
    return folder


def remove_unused(folder: Path) -> None:
    """Delete the zoo's entries in a cache folder that nothing has used for two weeks."""
    for entry in folder.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - entry.stat().st_mtime > _UNUSED_SECONDS:
                remove_if_ours(entry)


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """A temporary folder for large files. The system's own may be in memory."""
    remove_unused(home := cache_folder("scratch"))
    folder = tempfile.TemporaryDirectory(dir=home)
    mark_as_ours(Path(folder.name))
    return folder
