"""One trial, as a worker runs it: a recipe fitted on each fold and seed, and scored on validation data."""

import time
from dataclasses import dataclass, field

from zoo._utils.console import verbosity
from zoo.config.fit import higher_is_better
from zoo.config.recipe import Recipe
from zoo.data.examples import Dataset
from zoo.errors import ZooError
from zoo.training.scoring import fitted_task, held_out_outputs


@dataclass
class Result:
    scores: list[float] = field(default_factory=list)
    marks: dict[int, float] = field(default_factory=dict)
    """Scores on the way, by the number of the waypoint: the halves of the first fit's stages, then each fit."""
    loss: float = 0.0
    """The mean log loss or squared error, which settles ties: on a small validation set, many trials score the same."""
    pruned: bool = False
    error: str = ""
    seconds: float = 0.0


class _Pruned(Exception):
    pass


def run_trial(folds: list[Dataset], recipe: Recipe, seeds: int, metric: str, bars: dict[int, float]) -> Result:
    """The trial gives up at a waypoint where it is worse than `bars`, the medians of the finished trials."""
    from zoo.engine.callbacks import Waypoints
    from zoo.training.trainer import Trainer

    result, began, sign = Result(), time.monotonic(), 1 if higher_is_better(metric) else -1

    def passes(waypoint: int, value: float) -> None:
        result.marks[waypoint] = value
        if waypoint in bars and sign * value < sign * bars[waypoint]:
            raise _Pruned

    fits = [
        (dataset, recipe.model_copy(update={"seed": (recipe.seed + n) % 2**32}))
        for n in range(seeds)
        for dataset in folds
    ]

    try:
        for number, (dataset, seeded) in enumerate(fits, 1):
            trainer = Trainer(seeded, dataset, [Waypoints(f"val_{metric}", passes)] if number == 1 else [])
            with verbosity(False):
                outputs = held_out_outputs(trained := trainer.run(), dataset)
            task = fitted_task(seeded, trained, dataset, outputs)
            found = task.score(dataset.validation.y, outputs["validation"], [metric, task.loss_metric])
            if metric not in found:
                raise ZooError(f"the validation examples leave {metric} undefined.")
            result.scores.append(found[metric])
            result.loss += found[task.loss_metric] / len(fits)
            if number < len(fits):
                passes(1000 + number, sum(result.scores) / number)
    except _Pruned:
        result.pruned = True
    except ZooError as error:
        result.error = str(error)
    result.seconds = time.monotonic() - began
    return result
