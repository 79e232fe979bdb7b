"""All that an exact resume of a stage needs beside the model's variables, which hold dropout's random state."""

from typing import Any

import numpy as np

from zoo.engine.loop import Engine
from zoo.engine.recipe_scores import RecipeScores
from zoo.engine.tally import Tally


def _is_plain(value: Any) -> bool:
    if isinstance(value, list):
        return all(_is_plain(item) for item in value)
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_plain(item) for key, item in value.items())
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "buif"
    return value is None or isinstance(value, int | float | str)


def state_of(engine: Engine[RecipeScores]) -> dict[str, Any]:
    return {
        "step": engine.step,
        "settled": engine.step if engine.is_settled else engine.step - 1,
        "elapsed": engine.elapsed(),
        "stopping": bool(engine.learner.model.stop_training),
        "variables": [variable.numpy() for variable in engine.learner.step.own_variables],
        "tally": vars(engine.scores.tally),
        "callbacks": [
            {key: value for key, value in vars(callback).items() if _is_plain(value)} for callback in engine.callbacks
        ],
    }


def restore(engine: Engine[RecipeScores], state: dict[str, Any]) -> None:
    per_epoch = engine.learner.batches.steps_per_epoch
    assert per_epoch
    engine.step, engine.is_settled = state["step"], state["settled"] == state["step"]
    engine.epoch = (engine.step if engine.is_settled else engine.step - 1) // per_epoch
    engine.batch = engine.step - engine.epoch * per_epoch
    engine.is_epoch_over = engine.batch == per_epoch
    engine.began -= state["elapsed"]
    engine.scores.tally = Tally(**state["tally"])
    engine.learner.model.stop_training = state["stopping"]
    for variable, value in zip(engine.learner.step.own_variables, state["variables"], strict=True):
        variable.assign(value)
    for callback, attributes in zip(engine.callbacks, state["callbacks"], strict=False):
        vars(callback).update(attributes)
