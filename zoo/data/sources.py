"""Which reader a name, a path or a Python value goes to. Each reader is imported only when it is needed."""

import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from zoo.data.arrays.source import from_python, holds_arrays, read_array_files
from zoo.data.examples import Source
from zoo.data.named.catalogue import NAMED
from zoo.data.request import Request
from zoo.data.tables.from_python import frame_with_targets, table_from_python
from zoo.data.tables.opening import open_like, open_table, table_files
from zoo.data.tables.table import Table
from zoo.errors import ZooError, unknown


def _from_table(table: Table, request: Request) -> Source:
    from zoo.data.images.listings import Listing
    from zoo.data.tables.source import read_table_source

    with closing(table):
        for_images = request.like.input.kind == "image" if request.like else request.images
        may_list = for_images or (not request.like and len(table.names) <= 3)
        if may_list and (listed := Listing(table, by_id=for_images)).columns:
            return listed.source(request)
        return read_table_source(table, request)


def _takes_columns(request: Request) -> bool:
    """A frame may also hold pixels, or be for a model that was trained on arrays."""
    return request.like.input.kind == "table" if request.like else not request.images


def read_source(data: Any, request: Request) -> Source:
    if data is None:
        raise ZooError("this recipe has no data of its own. Give it some with --data PATH.")
    if hasattr(data, "columns"):
        return _from_table(table_from_python(data), request)
    if isinstance(data, tuple | list) and len(data) == 2 and hasattr(data[0], "columns") and _takes_columns(request):
        table, names = frame_with_targets(*data)
        settings = request.settings.model_copy(update={"target": tuple(names)})
        return _from_table(table, replace(request, settings=settings))
    if not isinstance(data, str | Path):
        return from_python(data, request)
    if data in NAMED:
        return NAMED[str(data)](request)
    path = Path(data).expanduser()
    if not path.exists() and not table_files(path):
        if path.suffix or len(path.parts) > 1 or str(data).endswith(("/", os.sep)):
            raise ZooError(f"there is no file or folder {data}.")
        raise ZooError(f"{unknown('data set', data, NAMED)} There is no file or folder of that name either.")
    if holds_arrays(path):
        return read_array_files(path, request)
    if path.is_dir() and (request.images or any(map(os.path.isdir, path.iterdir())) or not table_files(path)):
        from zoo.data.images.source import read_image_folder

        return read_image_folder(path, request)
    settings, like = request.settings, request.like

    names = [name for name in settings.target if not name.lstrip("-").isdecimal()]
    table = open_like(path, like.input, names) if like else open_table(path, settings.header, settings.sheet, names)
    return _from_table(table, request)


def lasting_name(data: str | Path) -> str:
    """A name for the data that means the same from any working folder."""
    path = Path(data).expanduser()
    return str(path.absolute()) if data not in NAMED and (path.exists() or table_files(path)) else str(data)
