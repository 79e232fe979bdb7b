"""`zoo.fit`."""

from collections.abc import Sequence
from typing import Any, Literal

from zoo._utils.console import say
from zoo._utils.libraries import keras
from zoo.errors import ZooError, unknown
from zoo.fitting.limits import NotForTheEngine, check_model
from zoo.parallel.joining import working_together

_PRECISIONS = ("float32", "bfloat16", "auto")


def fit(
    model: keras.Model,
    x: Any = None,
    y: Any = None,
    batch_size: int | None = None,
    epochs: int = 1,
    verbose: int | str = "auto",
    callbacks: Sequence[Any] | None = None,
    validation_split: float = 0.0,
    validation_data: Any = None,
    shuffle: bool | str = True,
    class_weight: dict[int, float] | None = None,
    sample_weight: Any = None,
    initial_epoch: int = 0,
    steps_per_epoch: int | None = None,
    validation_steps: int | None = None,
    validation_batch_size: int | None = None,
    validation_freq: int | list[int] = 1,
    *,
    precision: Literal["float32", "bfloat16", "auto"] = "float32",
    devices: int | Literal["all"] | None = None,
) -> keras.callbacks.History:
    """Train a compiled Keras model in place, as `model.fit` would, on the zoo's engine.

    With `precision="auto"`, convolutions and transformers compute in bfloat16 where that is quicker. `devices` shares
    each batch among several GPUs. What the engine cannot do faithfully goes to `model.fit`, with a line that says why.

        history = zoo.fit(model, x, y, epochs=5, validation_split=0.1)
    """
    arguments = dict(locals())
    for own in ("model", "precision", "devices"):
        del arguments[own]
    if not isinstance(model, keras.Model):
        raise ZooError(f"zoo.fit takes a compiled keras.Model first, not a {type(model).__name__}.")
    if not model.compiled:
        raise ZooError('the model is not compiled. Call model.compile("adam", LOSS) first.')
    if precision not in _PRECISIONS:
        raise unknown("precision", precision, _PRECISIONS)
    with working_together(devices) as team:
        try:
            check_model(model)
            from zoo.fitting.running import run  # The engine loads only on a backend that it has.

            return run(model, team, precision, **arguments)
        except NotForTheEngine as reason:
            if team.replicas > 1:
                raise ZooError(f"this cannot be trained on several devices, because {reason}.") from None
            say(f"zoo.fit uses model.fit, because {reason}.")
    return model.fit(**arguments)
