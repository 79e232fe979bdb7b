"""Nested plain data with arrays in it, as one `.npz` file. It holds no pickles, and zip checks each part."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from zoo._utils.files import atomic
from zoo.errors import ZooError


def write_bundle(path: Path, content: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {}

    def set_aside(array: Any) -> dict[str, str]:
        arrays[name := f"array{len(arrays)}"] = array
        return {"__array__": name}

    outline = json.dumps(content, default=set_aside)
    with atomic(path) as scratch:
        np.savez(scratch, outline=np.frombuffer(outline.encode(), np.uint8), **arrays)


def read_bundle(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return json.loads(
                arrays["outline"].tobytes(),
                object_hook=lambda table: arrays[table["__array__"]][()] if "__array__" in table else table,
            )
    except (ValueError, EOFError, KeyError, zipfile.BadZipFile) as error:
        raise ZooError(f"{path} is damaged ({error}).") from None
