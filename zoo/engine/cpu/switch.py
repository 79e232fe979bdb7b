"""The one switch for all that makes a CPU quicker but should change no result."""

import os


def rewrites_are_on() -> bool:
    """With `ZOO_REWRITES=off`, each layer and optimizer runs as Keras has it, in float32 and without XLA."""
    return os.environ.get("ZOO_REWRITES", "").lower() != "off"
