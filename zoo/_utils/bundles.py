"""Nested plain data with arrays in it, as one `.npz` file. It holds no pickles, and zip checks each part."""

import io
import json
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from zoo._utils.files import atomic
from zoo.errors import ZooError


def _write(file: Path | IO[bytes], content: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {}

    def set_aside(array: Any) -> dict[str, str]:
        arrays[name := f"array{len(arrays)}"] = array
        return {"__array__": name}

    outline = json.dumps(content, default=set_aside)
    np.savez(file, outline=np.frombuffer(outline.encode(), np.uint8), **arrays)


def _read(file: IO[bytes]) -> dict[str, Any]:
    with np.load(file, allow_pickle=False) as arrays:
        return json.loads(
            arrays["outline"].tobytes(),
            object_hook=lambda table: arrays[table["__array__"]][()] if "__array__" in table else table,
        )


def write_bundle(path: Path, content: dict[str, Any]) -> None:
    with atomic(path) as scratch:
        _write(scratch, content)


def read_bundle(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            return _read(file)
    except (ValueError, EOFError, KeyError, zipfile.BadZipFile) as error:
        raise ZooError(f"{path} is damaged ({error}).") from None


def pack(content: dict[str, Any]) -> bytes:
    _write(file := io.BytesIO(), content)
    return file.getvalue()


def unpack(message: bytes) -> dict[str, Any]:
    return _read(io.BytesIO(message))
