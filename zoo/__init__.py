"""A modular Keras model zoo: from your data to a checked, deployable model in seconds on a CPU.

Importing it loads nothing heavy. Each name below is imported when it is first used.
"""

import importlib
import os
from typing import Any

from zoo.errors import ZooError
from zoo.train import train

# Lets the fit engine's sessions have threads of their own. TensorFlow reads it once, at its first operation.
os.environ.setdefault("TF_OVERRIDE_GLOBAL_THREADPOOL", "1")

_HOMES = {
    "DataSpec": "zoo.spec",
    "Gallery": "zoo.inference.gallery",
    "Predictor": "zoo.inference.predictor",
    "Run": "zoo.run",
    "build": "zoo.building",
    "evaluate": "zoo.inference.evaluating",
    "export": "zoo.training.exporting",
    "freeze": "zoo.freezing",
    "head": "zoo.models.parts",
    "load": "zoo.artifacts.opening",
    "prepare": "zoo.inference.preparing",
    "register_callback": "zoo.registry",
    "register_model": "zoo.registry",
    "replace_head": "zoo.models.cutting",
    "save": "zoo.training.saving",
    "scaled_input": "zoo.models.parts",
    "tower": "zoo.models.two_tower",
    "unfreeze": "zoo.freezing",
}
__all__ = ["ZooError", "train"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'zoo' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)
