"""Gathering what the report shows: outputs, sample inputs and mistakes."""

import numpy as np

from zoo._utils.libraries import stock_settings
from zoo.config.recipe import Recipe
from zoo.data.examples import Dataset, Examples
from zoo.runs.card import Card
from zoo.runs.evidence import Evidence, Mistakes, Points, Rows
from zoo.tasks import task_of
from zoo.tasks.base import Task
from zoo.training.scoring import Outputs
from zoo.training.trained import Trained

SAMPLES = 24
_MOST_POINTS, _ROWS_TO_SHUFFLE = 200_000, 15_000


def _spread(examples: Examples, task: Task) -> Examples:
    """A few examples, with the classes taking turns."""
    rng = np.random.default_rng(0)
    some = examples.take(np.sort(rng.choice(len(examples), min(len(examples), 2000), replace=False)))
    strata = task.strata(some.y)
    order = np.argsort(strata, kind="stable")
    turn = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])
    return some.take(order[np.argsort(turn, kind="stable")][:SAMPLES])


def _augmented(samples: np.ndarray, recipe: Recipe, dataset: Dataset) -> np.ndarray | None:
    from zoo.engine.augment import Augmenter

    if not (augment := next((fit.augment for fit in recipe.fits if fit.augment.active), None)):
        return None
    augmenter = Augmenter(augment, dataset.input.shape, dataset.input.white, (recipe.seed,))
    images = samples.reshape(-1, *dataset.input.shape)
    return np.asarray(augmenter.apply(images, augmenter.draw(0, len(images)))).reshape(samples.shape)


def _worst_mistakes(dataset: Dataset, examples: Examples, outputs: np.ndarray, task: Task) -> Mistakes | None:
    confidence = task.confidence_in_mistakes(examples.y, outputs)
    wrong = np.flatnonzero(confidence)
    if not len(worst := wrong[np.argsort(-confidence[wrong], kind="stable")[:SAMPLES]]):
        return None
    found = examples.take(worst)
    names = [
        " | ".join(dataset.names[row] if len(dataset.names) else f"row {row + 1}" for row in rows)
        for rows in found.input_rows
    ]
    return Mistakes(
        names=names,
        x=found.x,
        y=found.y,
        predicted=task.decide(outputs[worst]),
        confidence=confidence[worst],
        explained=outputs[worst].argmax(axis=1),
    )


@stock_settings()
def gather_evidence(recipe: Recipe, dataset: Dataset, trained: Trained, card: Card, outputs: Outputs) -> Evidence:
    task = task_of(card)
    samples = _spread(dataset.train, task)
    evidence = Evidence(
        samples=samples.x,
        sample_labels=samples.y,
        augmented=_augmented(samples.x, recipe, dataset),
        map=task.embedding_map(trained.model, dataset, recipe.fits[-1]),
        curve=trained.record.curve,
        range_tests=trained.record.range_tests,
        member_histories={f"member {n}": run.history for n, run in enumerate(trained.members, 1) if run.history},
    )
    if outputs:
        evidence.split, found = list(outputs.items())[-1]
        examples, stride = dataset.held_out[evidence.split], -(-found.size // _MOST_POINTS)
        evidence.y, evidence.predicted = examples.y, task.decide(found)
        evidence.points = Points(y=examples.y[::stride], outputs=found[::stride])
        if used := sum(column.kind != "ignored" for column in dataset.input.columns):
            some = examples.thinned(int(np.clip(_ROWS_TO_SHUFFLE // used, 30, 1500)))
            evidence.rows = Rows(x=some.x, y=some.y)
        evidence.mistakes = _worst_mistakes(dataset, examples, found, task)
    return evidence
