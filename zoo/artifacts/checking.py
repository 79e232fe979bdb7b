"""Writing a format only if it gives the master's answers."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from zoo.artifacts.formats import Format, Master, without_advice
from zoo.artifacts.opening import first_line
from zoo.errors import ZooError
from zoo.files import atomic

TOLERANCE = 1e-4


def largest_difference(found: np.ndarray, expected: np.ndarray) -> float:
    """Absolute for probabilities, and relative to the column's size for large values."""
    if found.shape != expected.shape:
        return np.inf
    return float(np.max(np.abs(found - expected) / np.maximum(np.abs(expected).max(axis=0), 1)))


def require_same(found: np.ndarray, expected: np.ndarray) -> None:
    if not (difference := largest_difference(found, expected)) <= TOLERANCE:
        raise ZooError(
            f"its answers differ from the master's by {difference:.2g}, and {TOLERANCE} is allowed."
        )


def write_checked(
    master: Master, form: Format, path: Path, require: Callable[[np.ndarray, np.ndarray], None] = require_same
) -> None:
    with atomic(path) as scratch, without_advice():
        draft = scratch.with_name(form.file)
        try:
            form.write(master, draft)
            require(form.run(draft, master.sample), master.expected)
        except OSError:
            raise
        except Exception as error:  # The converters fail in many ways on layers that they do not know.
            reason = first_line(error).replace(str(draft), "the file")
            raise ZooError(f"{path.name} could not be written: {reason}") from error
        draft.replace(scratch)
