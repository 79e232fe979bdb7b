"""The few operations that differ between Keras's backends."""

from zoo._utils.libraries import keras
from zoo.engine.backends.protocol import Backend
from zoo.errors import ZooError


def _chosen() -> Backend:
    if (name := keras.backend.backend()) == "tensorflow":
        from zoo.engine.backends import on_tensorflow

        return on_tensorflow
    if name == "jax":
        from zoo.engine.backends import on_jax

        return on_jax
    raise ZooError(f"the zoo trains on TensorFlow or JAX, not {name}. Set KERAS_BACKEND=tensorflow.")


backend = _chosen()


def on_tensorflows_cpu() -> bool:
    return keras.backend.backend() == "tensorflow" and backend.on_cpu()
