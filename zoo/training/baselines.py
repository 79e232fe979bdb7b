"""What simpler models score on a table, so that a result can be judged."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from zoo.data.examples import Dataset, Examples
from zoo.data.tables.samples import has_every_class, in_memory
from zoo.models.tables.linear import fit_linear
from zoo.runs.card import Scores
from zoo.tasks import task_of

_MOST_ROWS, _MOST_CLASSES = 20_000, 100


def _linear_values(train: Examples, x: np.ndarray, width: int, has_classes: bool) -> np.ndarray:
    own = train.x
    mean, spread = own.mean(axis=0), np.where(np.isin(own, (0, 1)).all(axis=0), 1, own.std(axis=0) + np.float32(1e-30))
    own, x = (np.clip((each - mean) / spread, -10, 10) for each in (own, x))
    with threadpool_limits(1):  # On so small a problem, threads only wait for each other.
        return fit_linear(own, replace(train, weights=None), width, has_classes)(x)


def baselines(dataset: Dataset, examples: Examples) -> dict[str, Scores]:
    """They decide at one half, and the linear one is fitted to at most 20,000 rows."""
    task, some = task_of(dataset.outcome), in_memory(examples)
    outputs = {"constant guess": task.constant_guess(dataset.train.y).repeat(len(some), axis=0)}
    train, width = in_memory(dataset.train, _MOST_ROWS), task.logit_count(task.width)
    if not task.sums_logits or (width <= _MOST_CLASSES and has_every_class(train, dataset.train)):
        values = _linear_values(train, some.x, width, task.sums_logits)
        outputs = {"linear model": task.unlinked(values)} | outputs
    return {name: task.score(some.y, each, task.metrics) for name, each in outputs.items()}
