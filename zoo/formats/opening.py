"""Opening a Keras file by what is in it, without running any code that it carries."""

import json
import re
import shutil
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from zoo._utils.libraries import keras, stock_settings
from zoo.errors import ZooError

KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
DESCRIPTION = "zoo.json"
_HDF5, _ZIP = b"\x89HDF", b"PK\x03\x04"

foreign: weakref.WeakSet[Any] = weakref.WeakSet()
"""The models from files that the zoo did not write, and copies of them. Nothing says what range of pixels they take."""


def made_from(original: keras.Model, copy: keras.Model) -> keras.Model:
    if original in foreign:
        foreign.add(copy)
    return copy


def _signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def is_model_file(name: str | Path) -> bool:
    path = Path(name).expanduser()
    return not path.is_dir() and (
        path.suffix.lower() in KERAS_SUFFIXES or (path.is_file() and _signature(path) in (_HDF5, _ZIP))
    )


def refuse_saved_model(path: Path) -> None:
    if (path / "saved_model.pb").is_file() or path.name == "saved_model.pb":
        raise ZooError(
            f"{path} is a TensorFlow SavedModel, which Keras 3 cannot turn into layers. If it is in a run folder, give "
            'that. If Keras 2 wrote it, save it again there: tf_keras.models.load_model(PATH).save("model.h5").'
        )


def _only_weights(path: Path) -> ZooError:
    return ZooError(
        f"{path} holds only weights, and not the layers. Build the model in the program that made it, call "
        'load_weights, and then save("model.keras").'
    )


def _without_first_drawing_weights(load: Callable[[], keras.Model]) -> keras.Model:
    """Keras fills each weight at random before it reads it, which is up to half of the time. In a stateless scope the
    weights are made at the end, and can start as what was read."""
    with suppress(ValueError), keras.StatelessScope() as scope:  # A stateful RNN cannot be built in one.
        model = load()
        for variable in model.variables:
            if (value := scope.get_current_value(variable)) is not None:
                variable._initializer = lambda *_, value=value, **__: value
        return model
    return load()


def _by_keras(path: Path, suffix: str, is_ours: bool) -> tuple[keras.Model, bool]:
    """Keras goes by the suffix. The path is absolute, so that it cannot be taken for the address of a remote file."""
    with tempfile.TemporaryDirectory() as folder:
        named = (
            path.resolve() if path.resolve().suffix == suffix else shutil.copyfile(path, Path(folder, f"model{suffix}"))
        )
        load = partial(keras.saving.load_model, named, compile=False, safe_mode=True)
        return _without_first_drawing_weights(load) if is_ours else load(), is_ours


def _from_hdf5(path: Path) -> tuple[keras.Model, bool]:
    import h5py

    from zoo.formats.keras2 import weights

    with h5py.File(path) as file:
        if "model_config" not in file.attrs:
            raise (
                _only_weights(path)
                if {"layer_names", "vars", "layers"} & {*file, *file.attrs}
                else ZooError(f"{path} is an HDF5 file, but no Keras model.")
            )
        version = file.attrs.get("keras_version", "")
        if (version.decode() if isinstance(version, bytes) else version).startswith("2."):
            return weights.from_hdf5(file), False
        is_ours = "zoo" in file.attrs
    return _by_keras(path, ".h5", is_ours)


def _from_zip(path: Path) -> tuple[keras.Model, bool]:
    from zoo.formats.keras2 import weights

    with zipfile.ZipFile(path) as archive:
        if "config.json" not in (names := archive.namelist()):
            inner = next((name for name in names if name.lower().endswith(KERAS_SUFFIXES)), None)
            raise ZooError(
                f"{path} is a zip archive, but no Keras model." + (f" Unpack it, and give {inner}." if inner else "")
            )
        if json.loads(archive.read("metadata.json")).get("keras_version", "").startswith("2."):
            return weights.from_archive(archive), False
    return _by_keras(path, ".keras", DESCRIPTION in names)


def _cause(error: Exception) -> str:
    text = str(error)
    if any(sign in text for sign in ("safe_mode", "unsafe", "Lambda", "arbitrary code")):
        return "carries code (such as a Lambda layer), so the zoo does not open it."
    if found := re.search(r"(?:Could not locate (?:class|function)|Unknown (?:layer|object):) '([^']*)'", text):
        return f'has a custom layer or function, "{found[1]}", whose code is not in the file or in Keras.'
    if isinstance(error, OSError | EOFError | zipfile.BadZipFile | zlib.error | json.JSONDecodeError):
        return "is damaged or cut off. Copy or save it again."
    last_line = (text.strip().splitlines() or [repr(error)])[-1]
    return f"cannot be rebuilt by Keras {keras.__version__}: {last_line[:300]}"


@stock_settings()
def open_model_file(path: Path) -> keras.Model:
    if not path.is_file():
        raise ZooError(f"there is no model file {path}.")
    if (signature := _signature(path)) not in (_HDF5, _ZIP):
        raise ZooError(f"{path} is damaged, or no Keras model: it is neither an HDF5 file nor a zip archive.")
    try:
        model, is_ours = _from_hdf5(path) if signature == _HDF5 else _from_zip(path)
    except ZooError as error:
        raise ZooError(str(error) if str(path) in str(error) else f"{path} {error}") from None
    except Exception as error:  # Keras, h5py and zipfile each have their own ways to fail.
        raise ZooError(f"{path} {_cause(error)}") from error
    if not is_ours:
        foreign.add(model)
    return model


def first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
