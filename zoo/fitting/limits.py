"""What the engine cannot do faithfully, and so leaves to `model.fit`."""

from typing import Any

from zoo._utils.libraries import keras
from zoo.fitting import internals

_STEPS = ("train_step", "test_step", "make_train_function", "make_test_function", "evaluate", "fit")


class NotForTheEngine(Exception):
    """The reason. It is raised before anything has been trained."""


def overrides(model: keras.Model, name: str) -> bool:
    return not getattr(getattr(model, name), "__module__", "").startswith("keras.")


def check_model(model: keras.Model) -> None:
    if (name := keras.backend.backend()) not in ("tensorflow", "jax"):
        raise NotForTheEngine(f"the backend is {name}")
    for name in _STEPS:
        if overrides(model, name):
            raise NotForTheEngine(f"the model has its own {name}")
    reasons = {
        "the model was compiled with run_eagerly=True": model.run_eagerly,
        "the model has no optimizer": model.optimizer is None,
        "the model was built under a distribution strategy": getattr(model, "_distribute_strategy", None)
        or keras.distribution.distribution(),
        "keras.config limits the epochs": keras.config.max_epochs() or keras.config.max_steps_per_epoch(),
    }
    for reason, holds in reasons.items():
        if holds:
            raise NotForTheEngine(reason)


def check_source(x: Any, y: Any, weights: Any) -> None:
    """A generator is not even looked at, since what is taken from it is gone."""
    is_dataset = isinstance(x, keras.utils.PyDataset) or internals.is_tf_dataset(x)
    if not (is_dataset or internals.can_convert_arrays((x, y, weights))):
        raise NotForTheEngine(f"the data is a {type(x).__name__}, and not arrays, a tf.data.Dataset or a PyDataset")
