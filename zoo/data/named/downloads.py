"""Finding a named data set's file on this machine, or downloading it once."""

from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from zoo._utils.cache import data_folder
from zoo._utils.console import say
from zoo._utils.files import atomic
from zoo.errors import ZooError


def obtain[Content](
    dataset: str,
    name: str,
    addresses: Sequence[str],
    read: Callable[[Path], Content],
    also: Sequence[Path] = (),
) -> Content:
    """Read the file `name` of a data set. `read` checks it, and a download is kept only if that passes."""
    target = data_folder() / dataset / name
    for path in (target, *also):
        if path.is_file():
            try:
                return read(path)
            except ZooError as error:
                remedy = (
                    "Delete it, and it will be downloaded again." if path == target else f"Put a good copy at {target}."
                )
                raise ZooError(f"{path} {error} {remedy}") from None
    import pooch

    failures = []
    for address in addresses:
        say(f"Downloading {address}{name}")
        try:
            with atomic(target) as scratch:
                pooch.HTTPDownloader(timeout=20)(address + name, str(scratch), None)
                return read(scratch)
        except ZooError as error:
            failures.append(f"the file from {urlsplit(address).netloc} {error}")
        except OSError as error:
            reason = error.strerror if isinstance(error.errno, int) else type(error).__name__
            failures.append(f"{urlsplit(address).netloc}: {reason}.")
    raise ZooError(
        f"could not download {dataset}/{name}: {' '.join(failures)} Check the network, or put the file into "
        f"{target.parent}. ZOO_DATA names another folder to look in."
    )
