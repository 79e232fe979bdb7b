"""Which callbacks a stage has."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from zoo._utils.libraries import keras
from zoo.config import registry
from zoo.config.fit import Fit, higher_is_better
from zoo.engine.by_name import construct
from zoo.engine.callbacks import EarlyStopping, Pruning, TimeBudget
from zoo.engine.loop import Engine
from zoo.engine.schedules import follows_the_step
from zoo.errors import ZooError

_stock = keras.callbacks


def users_callbacks(fit: Fit, given: Sequence[Any]) -> list[Any]:
    """Those that the recipe names from the registry, and those given from Python."""
    named = [
        construct(registry.callbacks[each.name].function, "fit.callbacks", each.arguments) for each in fit.callbacks
    ]
    for callback in (*named, *given):
        if not isinstance(callback, _stock.Callback):
            raise ZooError(f"{callback!r} is not a keras.callbacks.Callback.")
        if getattr(callback, "mode", None) == "auto" and (monitor := getattr(callback, "monitor", None)):
            # Keras would ask the compiled metrics which way is up, and the engine's are not among them.
            callback.mode = "max" if higher_is_better(monitor) else "min"
        sets_rate = isinstance(callback, _stock.ReduceLROnPlateau | _stock.LearningRateScheduler)
        if sets_rate and (follows_the_step(fit.schedule) or fit.schedule.name == "plateau"):
            raise ZooError(
                f"{type(callback).__name__} and the recipe's {fit.schedule.name} schedule would both set the "
                'rate. Set fit.schedule = "constant", or leave the callback out.'
            )
    return [*named, *given]


def recipes_callbacks(fit: Fit, engine: Engine[Any], rate: float, log_folder: Path | None) -> Iterator[Any]:
    """Those that the recipe's own keys stand for."""
    learner, schedule = engine.learner, fit.schedule
    if schedule.name == "plateau":
        mode, least = "max" if higher_is_better(schedule.monitor) else "min", rate * schedule.floor
        yield _stock.ReduceLROnPlateau(schedule.monitor, schedule.decay, schedule.patience, mode=mode, min_lr=least)
    if fit.prune:
        yield Pruning(fit.prune, learner)
    if fit.early_stopping:
        # It must neither cut the pruning short nor go back to weights from before it.
        yield EarlyStopping(fit.early_stopping, learner, fit.prune.until * learner.total_steps if fit.prune else 0)
    if fit.max_seconds:
        yield TimeBudget(fit.max_seconds, engine.elapsed)
    if fit.tensorboard:  # A worker with no folder keeps its place in the list, which the chief's checkpoints follow.
        yield _stock.TensorBoard(str(log_folder), write_graph=False) if log_folder else _stock.Callback()
