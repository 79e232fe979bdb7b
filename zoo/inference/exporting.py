"""`zoo export`: one more format of a finished run, checked against the master."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from zoo._utils.files import atomic, refuse_to_overwrite
from zoo.errors import ZooError, unknown
from zoo.formats.checking import write_checked
from zoo.formats.litert import litert_format
from zoo.formats.master import Master, random_inputs
from zoo.formats.onnx_files.parts import part_of
from zoo.formats.onnx_files.writing import Change, write_onnx
from zoo.formats.sessions import open_session
from zoo.formats.writers import RUN_FORMATS
from zoo.inference.finding import Found, find_model
from zoo.inference.preparing import as_array
from zoo.inference.quantizing import real_inputs, write_int8
from zoo.models.loading import load
from zoo.runs.card import Input
from zoo.runs.folder import is_intact
from zoo.surgery.layer_names import PREPARED
from zoo.tasks import task_of

FORMATS = (*RUN_FORMATS, "litert")


def _refuse_what_cannot_be(found: Found, format: str, path: Path, int8: bool, raw: bool) -> None:
    described = found.card.input
    if found.path.is_file():
        raise ZooError(f"{found.path} is an export itself. Export from its run, or from the model's name.")
    if format in ("keras", "h5") and path.suffix != f".{format}":
        raise ZooError(f"Keras opens this format only from a name that ends in .{format}, which {path} does not.")
    if int8 and format not in ("onnx", "litert"):
        raise ZooError("int8 is a form of ONNX or LiteRT. Choose one of those with --format.")
    if int8 and described.kind != "image":
        raise ZooError("int8 is for image models: 256 steps cannot cover columns of very different sizes.")
    if raw and format != "onnx":
        raise ZooError("raw is a form of ONNX. Add --format onnx.")
    is_photos = described.kind == "image" and not described.ink_box and described.shape[2] in (1, 3)
    if raw and not (is_photos or described.kind == "table"):
        raise ZooError(
            "raw is for tables, and for grey or colour photos. What is done to handwriting cannot be put in a file."
        )


def _taking_raw_pictures(model: Any, _path: Path, described: Input) -> Any:
    """The rest of the file is checked against the master, and this part against the zoo's reader."""
    from PIL import Image

    from zoo.formats.onnx_files.raw import with_raw_pictures

    with_raw_pictures(model, described.model_dump())
    name, (rows, columns, _) = model.graph.input[0].name, described.shape
    picture = np.random.default_rng(0).integers(0, 256, (rows + 13, columns + 30, 3), np.uint8)
    session = open_session(part_of(model.SerializeToString(), None, PREPARED + name) or b"")
    gaps = np.abs(session.run(None, {name: picture[None]})[0] - as_array(Image.fromarray(picture), described))
    if gaps.mean() > (described.white or 255) / 500:
        raise ZooError("its resizing differs from the zoo's.")
    return model


def _raw_form(described: Input) -> Change:
    from zoo.inference.raw_tables import taking_raw_columns  # It imports onnx, which other formats do not need.

    return partial(taking_raw_columns if described.kind == "table" else _taking_raw_pictures, described=described)


def export(
    model: str | Path, format: str, output: str | Path, *, int8: bool = False, raw: bool = False, data: Any = None
) -> Path:
    """Write a model as "keras", "h5", "savedmodel", "onnx" or "litert", with its class names inside.

    `int8` is measured on `data`. A `raw` ONNX file takes a picture of any size, or a table's own columns.

        zoo.export("mnist_fast", "litert", "digits.tflite", int8=True, data="mnist")
    """
    if format not in FORMATS:
        raise unknown("format", format, FORMATS, list_all=True)
    path = refuse_to_overwrite(Path(output).expanduser())
    card = (found := find_model(model)).card
    _refuse_what_cannot_be(found, format, path, int8, raw)
    is_plain = data is None and not (int8 or raw) and format in RUN_FORMATS
    if is_plain and is_intact(found.path, card, name := RUN_FORMATS[format].file):
        with atomic(path, new=True) as scratch:
            (found.path / name).copy(scratch, follow_symlinks=(found.path / name).is_file())
        return path
    task = task_of(card)
    if int8 or data is not None:
        x = real_inputs(found, data).astype(np.float32)
        sample = [np.roll(x, places, axis=0) for places in range(len(task.inputs))]
    else:
        sample = random_inputs(card.input.shape, card.input.white, len(task.inputs))
    master = Master(load(model), sample, card.for_exports)
    changes = [_raw_form(card.input)] if raw else []
    if int8:
        write_int8(master, task, format, path, changes)
    elif raw:
        write_checked(master, replace(RUN_FORMATS[format], write=partial(write_onnx, changes=changes)), path, new=True)
    else:
        write_checked(master, litert_format() if format == "litert" else RUN_FORMATS[format], path, new=True)
    return path
