"""Which reader a name, a path or a Python value goes to."""

from pathlib import Path
from typing import Any

from zoo.data.arrays import from_python, holds_arrays, read_array_files
from zoo.data.examples import Source
from zoo.data.named import NAMED
from zoo.data.request import Request
from zoo.errors import ZooError, unknown


def read_source(data: Any, request: Request) -> Source:
    if data is None:
        raise ZooError("this recipe has no data of its own. Give it some with --data PATH.")
    if not isinstance(data, str | Path):
        return from_python(data, request)
    if data in NAMED:
        return NAMED[str(data)](request)
    path = Path(data).expanduser()
    if not path.exists():
        if path.suffix or len(path.parts) > 1:
            raise ZooError(f"there is no file or folder {data}.")
        raise ZooError(f"{unknown('data set', data, NAMED)} There is no file or folder of that name either.")
    if holds_arrays(path):
        return read_array_files(path, request)
    raise ZooError(f"{data} is no .npz file and no folder of .npy files.")


def lasting_name(data: str | Path) -> str:
    """A name for the data that means the same from any working folder."""
    return str(data) if data in NAMED else str(Path(data).expanduser().absolute())
