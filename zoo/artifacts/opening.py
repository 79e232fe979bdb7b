"""Opening a Keras model without running any code that the file carries."""

from __future__ import annotations

from pathlib import Path

from zoo.backend import import_library, keras
from zoo.errors import ZooError
from zoo.names import MASTER
from zoo.runs.folder import checked_file, open_run

KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")


def is_model_file(name: str | Path) -> bool:
    return Path(name).suffix.lower() in KERAS_SUFFIXES and not Path(name).is_dir()


def open_model_file(path: Path) -> keras.Model:
    if not path.is_file():
        raise ZooError(f"there is no model file {path}.")
    import_library("keras")
    try:
        # An absolute path, so that Keras cannot take it for the address of a remote file.
        return keras.saving.load_model(path.resolve(), compile=False, safe_mode=True)
    except Exception as error:  # Keras, h5py and zipfile each have their own ways to fail.
        text = str(error)
        if any(sign in text for sign in ("safe_mode", "unsafe", "Lambda", "arbitrary code")):
            raise ZooError(f"{path} carries code (such as a Lambda layer), so the zoo does not open it.") from None
        if any(sign in text for sign in ("Could not locate", "Unknown layer", "Could not deserialize")):
            raise ZooError(f"{path} has a layer that is not part of Keras: {first_line(error)}") from None
        raise ZooError(f"{path} is damaged, cut off, or no whole Keras model. Copy or save it again.") from error


def first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]


def load(model: str | Path) -> keras.Model:
    """A plain, uncompiled Keras model: by pretrained name, from a run folder, or from a `.keras` or `.h5` file.

    model = zoo.load("mnist_best")
    """
    if is_model_file(model):
        return open_model_file(Path(model).expanduser())
    if (Path(model) / "saved_model.pb").is_file():
        raise ZooError(f"{model} is a SavedModel, which Keras cannot train. Load the run folder or its {MASTER}.")
    folder, card = open_run(model)
    return open_model_file(checked_file(folder, card, MASTER))
