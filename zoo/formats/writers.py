"""The formats of a run: how each is written, and how it is run again."""

from __future__ import annotations

import json
import logging
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo._utils.libraries import keras, tf
from zoo._utils.names import MASTER, ONNX
from zoo.errors import ZooError, listing
from zoo.formats.master import Inputs, Master, call
from zoo.formats.onnx_files.writing import run_onnx, write_onnx
from zoo.formats.opening import DESCRIPTION, open_model_file
from zoo.surgery.graph import graph_of


@contextmanager
def without_advice() -> Iterator[None]:
    """Libraries log advice on saving, such as that `.h5` is old, and errors that are mended later. Whether a
    file is good is settled by running it."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(before)


def attach(path: Path, files: dict[str, str]) -> None:
    """Add files to a zip archive, or append such an archive to another kind of file."""
    with zipfile.ZipFile(path, "a") as archive:
        for name, text in files.items():
            archive.writestr(name, text)


def write_keras(master: Master, path: Path) -> None:
    master.model.save(path)
    attach(path, {DESCRIPTION: json.dumps(master.description)})


def write_h5(master: Master, path: Path) -> None:
    import h5py

    model = master.with_layers_for_arithmetic
    calls = {type(step.layer).__name__ for step in graph_of(model).steps if not isinstance(step.layer, keras.Layer)}
    if calls:
        raise ZooError(f"the .h5 format holds only layers, but the model calls keras.ops: {listing(sorted(calls))}.")
    model.save(path, include_optimizer=False)
    with h5py.File(path, "a") as file:
        file.attrs["zoo"] = json.dumps(master.description)


def run_keras(path: Path, inputs: Inputs) -> np.ndarray:
    return call(open_model_file(path), inputs)


def write_saved_model(master: Master, path: Path) -> None:
    module = tf.Module()
    module.weights = [variable.value for variable in master.model.variables]
    module.serve = master.function
    tf.saved_model.save(module, str(path), signatures={"serve": module.serve, "serving_default": module.serve})
    (path / "assets.extra").mkdir()
    (path / "assets.extra" / DESCRIPTION).write_text(json.dumps(master.description))


def run_saved_model(path: Path, inputs: Inputs) -> np.ndarray:
    with tf.device("CPU"):
        loaded = tf.saved_model.load(str(path))  # It owns the variables, so it must outlive the call.
        return loaded.serve(*inputs).numpy()


@dataclass(frozen=True)
class Format:
    file: str
    """Its name in a run folder. Keras goes by the suffix, so a file is always written under this name first."""
    write: Callable[[Master, Path], None]
    run: Callable[[Path, Inputs], np.ndarray]
    needs_tensorflow: bool = False


RUN_FORMATS = {
    "keras": Format(MASTER, write_keras, run_keras),
    "h5": Format("model.h5", write_h5, run_keras),
    "savedmodel": Format("saved_model", write_saved_model, run_saved_model, needs_tensorflow=True),
    "onnx": Format(ONNX, write_onnx, run_onnx, needs_tensorflow=True),
}
