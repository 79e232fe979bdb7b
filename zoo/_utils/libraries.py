"""The one place that imports Keras: on first use, and without TensorFlow's start-up noise."""

import functools
import gc
import importlib.util
import os
import random
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo._utils import machine
from zoo.errors import ZooError, needs_full_install

# Notices and warnings from native code, and the complaints of a GPU build on a machine with no GPU.
_NOISE = re.compile(
    r"[IW]\d{4} |WARNING: All log messages|To enable the following instructions|INFO: |Skipping registering"
    r"|fully_quantize: |=== Source Location Trace|external/xla/xla/stream_executor/cuda"
    r"|.*(cuInit|Unable to register cu|Could not find cuda drivers)|\s*$"
)
_UNUSED_BY_THE_ZOO = ("scipy", "scipy.signal", "sklearn", "matplotlib", "pandas", "jax")
_own_process = False
_redirecting = threading.RLock()


def claim_process() -> None:
    """Declare that no user code runs here, so Keras may skip its optional imports, a third of its time."""
    global _own_process
    _own_process = True


@contextmanager
def without_native_noise() -> Iterator[None]:
    """Hold back what is written to standard error's descriptor, and pass on all but the known noise."""
    sys.stderr.flush()
    with _redirecting, tempfile.TemporaryFile("w+", errors="replace") as held:
        original = os.dup(2)
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(original, 2)
            os.close(original)
            held.seek(0)
            sys.stderr.writelines(line for line in held if not _NOISE.match(line))


@contextmanager
def _fast_imports() -> Iterator[None]:
    may_skip_imports = _own_process and os.environ.get("KERAS_BACKEND") != "jax"
    unused = _UNUSED_BY_THE_ZOO if may_skip_imports else ()
    hidden = [name for name in unused if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    # The import makes a million objects that live for ever. Collecting among them is wasted time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
        if _own_process:
            gc.freeze()
        if collecting:
            gc.enable()


def _choose_backend() -> None:
    """keras.json may name a backend for the user's other work. It counts only if the zoo can train on it."""
    if "KERAS_BACKEND" in os.environ or "keras" in sys.modules:
        return
    file = Path(os.environ.get("KERAS_HOME") or "~/.keras").expanduser() / "keras.json"
    wants_jax = os.access(file, os.R_OK) and re.search(rb'"backend"\s*:\s*"jax"', file.read_bytes())
    os.environ["KERAS_BACKEND"] = "jax" if wants_jax and importlib.util.find_spec("jax") else "tensorflow"


@functools.cache
def import_library(name: str) -> Any:
    """Import `keras` or `tensorflow`."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    # Or else each process would claim all of a GPU's memory at its start.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if machine.cores() < machine.visible_cores():  # TensorFlow does not see a container's quota.
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(machine.cores()))
    _choose_backend()
    with without_native_noise(), _fast_imports():
        try:
            library = importlib.import_module(name)
        except ImportError as error:
            if error.name in ("keras", "tensorflow"):
                raise needs_full_install(error.name) from error
            raise ZooError(
                f"{name} cannot be imported on the backend {os.getenv('KERAS_BACKEND')}: {error}."
            ) from error
        if "tensorflow" in sys.modules:
            sys.modules["tensorflow"].config.list_physical_devices()  # The search for a GPU is noisy too.
    return library


@contextmanager
def loading_keras() -> Iterator[None]:
    """Import it in another thread during the block, which must not import SciPy or print."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)  # Or else the import would keep each decoder waiting for the interpreter's lock.
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(import_library, "keras")
            yield
    finally:
        sys.setswitchinterval(interval)


class _OnFirstUse:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__") and attribute != "__version__":
            raise AttributeError(attribute)
        return getattr(import_library(self._name), attribute)


if TYPE_CHECKING:
    import keras
    import tensorflow as tf
else:
    keras = _OnFirstUse("keras")
    tf = _OnFirstUse("tensorflow")


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Keras seeds its initializers and dropout from Python's global generator. Borrow it, and give it back."""
    import numpy as np

    import_library("keras")
    before = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])


def uses_onednn() -> bool:
    import_library("tensorflow")
    return bool(importlib.import_module("tensorflow.python.util._pywrap_util_port").IsMklEnabled())


@contextmanager
def stock_settings() -> Iterator[None]:
    """Keras as it is installed, whatever keras.json or the user's program has made the default: channels last, and
    float32. The user's settings come back afterwards. It is a decorator too."""
    config = import_library("keras").config
    before = config.image_data_format(), config.floatx(), config.dtype_policy()
    setters = config.set_image_data_format, config.set_floatx, config.set_dtype_policy
    for setter, value in zip(setters, ("channels_last", "float32", "float32"), strict=True):
        setter(value)
    try:
        yield
    finally:
        for setter, value in zip(setters, before, strict=True):
            setter(value)


__all__ = [
    "claim_process",
    "import_library",
    "keras",
    "loading_keras",
    "seeded",
    "stock_settings",
    "tf",
    "uses_onednn",
    "without_native_noise",
]
