"""Opening a Keras model without running any code that the file carries."""

from __future__ import annotations

from pathlib import Path

from zoo._utils.libraries import keras, stock_settings
from zoo.errors import ZooError

KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")


def is_model_file(name: str | Path) -> bool:
    return Path(name).suffix.lower() in KERAS_SUFFIXES and not Path(name).is_dir()


@stock_settings()
def open_model_file(path: Path) -> keras.Model:
    if not path.is_file():
        raise ZooError(f"there is no model file {path}.")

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
