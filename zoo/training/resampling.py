"""Scores from other splits than the run's own: folds, and a split by time. Each trains a model that is not kept."""

from dataclasses import dataclass, replace

import numpy as np

from zoo._utils.console import say, verbosity
from zoo.config.recipe import Recipe
from zoo.config.registry import traits_of
from zoo.data.examples import TEST, TRAIN, UNUSED, VALIDATION, Dataset, Source
from zoo.errors import ZooError
from zoo.runs.card import BY_TIME, CROSS_VALIDATED, Card
from zoo.tasks import task_named, task_of
from zoo.tasks.base import Task
from zoo.training.reading import dataset_for
from zoo.training.scoring import headline_of, held_out_outputs

_MUCH_WORSE = 1.25
"""As a ratio of the log losses, or of the squared errors."""


@dataclass(frozen=True)
class Pooled:
    """Each example's outputs from the model that did not train on it."""

    rows: np.ndarray
    y: np.ndarray
    outputs: np.ndarray
    folds: np.ndarray

    def fitted_task(self, recipe: Recipe, dataset: Dataset) -> Task:
        return task_of(task_of(dataset.outcome).fitted(None, lambda: (self.y, self.outputs), recipe.data.threshold))


def _with_data(recipe: Recipe, **keys: object) -> Recipe:
    return recipe.model_copy(update={"data": recipe.data.model_copy(update=keys)})


def _tested(recipe: Recipe, source: Source) -> tuple[Dataset, np.ndarray]:
    from zoo.training.trainer import Trainer

    if not len((dataset := dataset_for(recipe, source)).test):
        return dataset, np.empty((0, dataset.spec.outputs))
    with verbosity(False):
        trained = Trainer(recipe, dataset).run(may_use_validation=True)
        return dataset, held_out_outputs(trained, replace(dataset, validation=dataset.validation.take(slice(0))))[
            "test"
        ]


def on_everything(recipe: Recipe) -> Recipe:
    """The recipe that follows cross-validation. It keeps validation examples only if its stages must watch some."""
    watches = any(fit.monitors for fit in recipe.fits) and not traits_of(recipe.model).get("validates_itself")
    return _with_data(recipe, test=0, validation=recipe.data.validation if watches else 0)


def cross_validated(recipe: Recipe, source: Source, folds: int, classes: list[str]) -> Pooled:
    """Each fold is the test set of an ordinary run, so nothing that the run chooses has seen it."""
    kind, recipe, found = task_named(source.targets.task), on_everything(recipe), []
    if len(kind.inputs) > 1 or traits_of(recipe.model).get("member"):
        raise ZooError("cross-validation is for single models of one input. Leave --folds out.")
    for fold in range(folds):
        parts = kind.split(source, recipe.seeded_data, (fold, folds))
        parts = np.select([parts == TRAIN, parts == VALIDATION], [TRAIN, TEST], UNUSED)
        dataset, outputs = _tested(recipe, replace(source, parts=parts))
        if dataset.outcome.classes != classes:  # This fold held out all examples of a class.
            wider = np.zeros((len(outputs), len(classes)), np.float32)
            places = np.array([classes.index(name) for name in dataset.outcome.classes])
            wider[:, places] = outputs
            dataset, outputs = replace(dataset, test=replace(dataset.test, y=places[dataset.test.y])), wider
        found.append((dataset.test.rows, dataset.test.y, outputs, np.full(len(outputs), fold)))
        say(f"Fold {fold + 1} of {folds} is done.")
    return Pooled(*map(np.concatenate, zip(*found, strict=True)))


def add_cross_validation(card: Card, pooled: Pooled, train_y: np.ndarray) -> None:
    task = task_of(card)
    scores = task.score(pooled.y, pooled.outputs, task.metrics) | task.baseline(train_y, pooled.y)
    card.metrics = {CROSS_VALIDATED: scores} | card.metrics
    card.headlines[CROSS_VALIDATED] = headline_of(task, pooled.y, pooled.outputs, scores, is_result=True)
    name, folds = task.metrics[0], (pooled.folds == fold for fold in np.unique(pooled.folds))
    each = [task.score(pooled.y[own], pooled.outputs[own], [name]).get(name, np.nan) for own in folds]
    card.notes.append(
        f"Over the {len(each)} folds, the {name} ranges from {np.nanmin(each):.4g} to {np.nanmax(each):.4g}."
    )


def add_split_by_time(card: Card, recipe: Recipe, source: Source) -> None:
    """If the rows have dates, and the latest are much harder to predict than rows drawn at random."""
    is_random = not recipe.data.time and (source.parts is None or not source.parts.any())
    if not (source.dates and is_random and card.metrics and not card.members):
        return
    name, days = source.dates
    say(f'Checking how well the latest rows by "{name}" are predicted from the earlier ones.')
    try:
        dataset, outputs = _tested(_with_data(recipe, test=0.2), replace(source, times=days, groups=None))
    except ZooError as error:  # The earlier rows may have a single class, for one.
        card.notes.append(f'A split by "{name}" could not be scored: {error}')
        return
    task = task_of(card)
    if dataset.outcome.classes != card.classes or not len(outputs):
        return
    scores, usual = task.score(dataset.test.y, outputs, task.metrics), card.metrics[card.result_split or ""]
    if task.loss_of_scores(scores) > _MUCH_WORSE * task.loss_of_scores(usual):
        card.metrics = {BY_TIME: scores} | card.metrics
        card.headlines = {BY_TIME: task.headline(scores, dataset.test.y)} | card.headlines
        card.notes.append(
            f'The latest fifth of the rows by "{name}" is much harder to predict from the earlier ones: '
            f'{card.headlines[BY_TIME]}. Expect that of a forecast, and train for one with --set "data.time={name}".'
        )
