"""Being a folder's only writer, and making sure first that nothing of anyone else's is in the way."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from zoo._utils.files import remove_if_empty, remove_partials
from zoo._utils.names import CARD, CHECKPOINTS, CHOICES, EVIDENCE, FINGERPRINT, WORK
from zoo.errors import ZooError
from zoo.runs.card import read_card

_LOCK = ".zoo-lock"


def work_files(folder: Path) -> list[Path]:
    """What an unfinished run keeps until it is whole. The card, which vouches for the rest, comes first."""
    named = (folder / WORK / name for name in (CARD, EVIDENCE, CHOICES, FINGERPRINT))
    return [*filter(Path.is_file, named), *(folder / WORK).glob(CHECKPOINTS)]


def remove_work(folder: Path) -> None:
    for path in work_files(folder):
        path.unlink()
    remove_if_empty(folder / WORK)


def is_run(folder: Path) -> bool:
    with suppress(ZooError, OSError):
        return bool(work_files(folder) or read_card(folder / CARD))
    return False


def _refuse_if_in_use(folder: Path, resume: bool, is_ours: Callable[[Path], bool]) -> None:
    names = {path.name for path in (*folder.glob("*"), *(folder / WORK).glob("*"))} - {_LOCK, WORK}
    if not any(not name.startswith(".partial-") for name in names) or (resume and is_ours(folder)):
        return
    hint = " To go on with it, add --resume." if is_ours(folder) and (folder / WORK).is_dir() else ""
    cause = "holds nothing that this command can resume" if resume else "is not empty"
    raise ZooError(f"{folder} {cause}, and the zoo overwrites nothing. Choose another --out.{hint}")


@contextmanager
def claimed(
    folder: Path, *, resume: bool = False, wait: float = 0, is_ours: Callable[[Path], bool] = is_run
) -> Iterator[Path]:
    """The folder must be new or empty or, to `resume`, hold what `is_ours` knows."""
    from filelock import FileLock, Timeout

    if folder.is_file():
        raise ZooError(f"{folder} is a file. Choose a new folder with --out.")
    if (folder / WORK).is_symlink() or (folder / _LOCK).is_symlink():
        raise ZooError(f"{folder} holds a link where the zoo would write. Remove the link.")
    _refuse_if_in_use(folder, resume, is_ours)
    (folder / WORK).mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK, timeout=wait)
    try:
        lock.acquire()
    except Timeout:
        raise ZooError(f"another process is writing to {folder}. Wait for it, or choose another --out.") from None
    try:
        _refuse_if_in_use(folder, resume, is_ours)
        remove_partials(folder)
        yield folder
    finally:
        remove_if_empty(folder / WORK)
        # The file goes while it is held, so that no one locks it just before. Windows lets it go only afterwards.
        try:
            (folder / _LOCK).unlink()
            lock.release()
        except OSError:
            lock.release()
            with suppress(OSError):
                (folder / _LOCK).unlink()
