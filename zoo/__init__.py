"""A modular Keras model zoo: from your data to a checked, deployable model in seconds on a CPU.

Importing it loads nothing heavy. The public names are those in `__init__.pyi`, and each is imported on first use.
"""

import importlib
import os
import platform
import sys

import lazy_loader

from zoo.errors import explaining_the_light_install

# Lets the fit engine's sessions have threads of their own. TensorFlow reads it once, at its first operation.
os.environ.setdefault("TF_OVERRIDE_GLOBAL_THREADPOOL", "1")

# TensorFlow turns oneDNN on only for the newest x86 CPUs, but the others train up to twice as fast with it. Parts of
# TensorFlow read this at different times, and would disagree if it changed after the import.
if "tensorflow" not in sys.modules and platform.machine() in ("x86_64", "AMD64"):
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

# Nothing leaves the machine. These are read when their libraries are imported, and child processes inherit them.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

# The package behind `python -m zoo.train` would take the name of the function when it is first imported.
importlib.import_module("zoo.train")
del globals()["train"]

_public, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = explaining_the_light_install()(_public)
