"""The few operations that differ between Keras's backends."""

from zoo.backend import keras
from zoo.errors import ZooError
from zoo.fitting.protocol import Backend


def _chosen() -> Backend:
    if (name := keras.backend.backend()) == "tensorflow":
        from zoo.fitting import on_tensorflow

        return on_tensorflow
    if name == "jax":
        from zoo.fitting import on_jax

        return on_jax
    raise ZooError(f"the zoo trains on TensorFlow or JAX, not {name}. Set KERAS_BACKEND=tensorflow.")


backend = _chosen()
