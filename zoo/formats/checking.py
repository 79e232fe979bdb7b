"""Writing a format only if it gives the master's answers."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from zoo._utils.bundles import read_bundle, write_bundle
from zoo._utils.files import atomic
from zoo._utils.libraries import keras, stock_settings, without_native_noise
from zoo._utils.processes import failure_of, start_module
from zoo.errors import ZooError
from zoo.formats.master import Master
from zoo.formats.opening import first_line
from zoo.formats.writers import Format, without_advice

TOLERANCE = 1e-4


def largest_difference(found: np.ndarray, expected: np.ndarray) -> float:
    """Absolute for probabilities, and relative to the column's size for large values."""
    if found.shape != expected.shape:
        return np.inf
    return float(np.max(np.abs(found - expected) / np.maximum(np.abs(expected).max(axis=0), 1)))


def require_same(found: np.ndarray, expected: np.ndarray) -> None:
    if not (difference := largest_difference(found, expected)) <= TOLERANCE:
        raise ZooError(f"its answers differ from the master's by {difference:.2g}, and {TOLERANCE} is allowed.")


def _write_on_tensorflow(master: Master, draft: Path) -> np.ndarray:
    """Keras has one backend a process, so under JAX another process writes the file. Returns the file's answers."""
    master.model.save(draft.with_name("master.keras"))
    write_bundle(job := draft.with_name("job.npz"), {"description": master.description, "sample": master.sample})
    with start_module("zoo.formats", str(draft), KERAS_BACKEND="tensorflow") as process:
        if failure := failure_of(process):
            raise ZooError(failure)
    return read_bundle(job)["answers"]


@stock_settings()
def write_checked(
    master: Master,
    form: Format,
    path: Path,
    require: Callable[[np.ndarray, np.ndarray], None] = require_same,
    *,
    new: bool = False,
) -> None:
    with atomic(path, new=new) as scratch, without_advice(), without_native_noise():
        draft = scratch.with_name(form.file)
        try:
            if form.needs_tensorflow and keras.backend.backend() != "tensorflow":
                require(_write_on_tensorflow(master, draft), master.expected)
            else:
                form.write(master, draft)
                require(form.run(draft, master.sample), master.expected)
        except OSError:
            raise
        except Exception as error:  # The converters fail in many ways on layers that they do not know.
            reason = first_line(error).replace(str(draft), "the file")
            raise ZooError(f"{path.name} could not be written: {reason}") from error
        draft.replace(scratch)
