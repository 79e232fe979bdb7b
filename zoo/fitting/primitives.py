"""The few operations that differ between Keras's backends."""

import importlib
from typing import Any

from zoo.backend import keras
from zoo.errors import ZooError

if keras.backend.backend() not in ("tensorflow", "jax"):
    raise ZooError(f"the zoo trains on TensorFlow or JAX, not {keras.backend.backend()}. Set KERAS_BACKEND=tensorflow.")

primitives: Any = importlib.import_module(f"zoo.fitting.on_{keras.backend.backend()}")
