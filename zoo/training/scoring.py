"""Scoring a trained model on the held-out splits, and writing its card."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from zoo._utils import machine
from zoo._utils.libraries import keras, stock_settings
from zoo.config.recipe import Recipe
from zoo.data.examples import Dataset
from zoo.runs.card import Card, Member
from zoo.runs.run import Run
from zoo.tasks import task_of
from zoo.tasks.base import Task
from zoo.training.trained import Trained

Outputs = dict[str, np.ndarray]
"""The model's outputs on each held-out split, by its name."""
_USELESS = "The model is no better than a constant guess. If the loss rose or stalled, try another fit.learning_rate."


def _is_fair(split: str, dataset: Dataset, members: Sequence[Run]) -> bool:
    """Not if a member split the same data another way, and so may have trained on these examples."""
    on_same_data = [run.card.data for run in members if run.card.data.fingerprint == dataset.facts.fingerprint]
    return all(facts.splits[split] == dataset.facts.splits[split] for facts in on_same_data)


@stock_settings()
def held_out_outputs(trained: Trained, dataset: Dataset) -> Outputs:
    """This is the one time that the test set is read."""
    from zoo.engine.evaluation import Evaluator
    from zoo.engine.passes import forward_of

    evaluator = Evaluator(forward_of(trained.model))
    fair = [split for split in dataset.held_out if _is_fair(split, dataset, trained.members)]
    return {split: evaluator.outputs(dataset.held_out[split]) for split in fair}


def fitted_task(model: keras.Model, dataset: Dataset, outputs: Outputs) -> Task:
    """The task with its rule for decisions."""
    return task_of(task_of(dataset.outcome).fitted(model, dataset.validation.y, outputs.get("validation")))


def zero_share(model: keras.Model) -> float:
    kernels = [weight for weight in model.get_weights() if weight.ndim > 1]
    return 1 - sum(map(np.count_nonzero, kernels)) / sum(kernel.size for kernel in kernels) if kernels else 0.0


def make_card(recipe: Recipe, dataset: Dataset, trained: Trained, outputs: Outputs) -> Card:
    task = fitted_task(trained.model, dataset, outputs)
    names = dict.fromkeys([*task.metrics, *(name for fit in recipe.fits for name in fit.metrics)])
    metrics, notes = {}, [*dataset.notes, *trained.record.notes]
    for split, examples in dataset.held_out.items():
        if split in outputs:
            metrics[split] = task.score(examples.y, outputs[split], names) | task.baseline(dataset.train.y, examples.y)
        else:
            notes.append(f"There is no {split} score, because the members did not all hold out the same examples.")
    if metrics and not task.beats_guessing(next(iter(metrics.values()))):
        notes.append(_USELESS)
    members = [
        Member(name=f"{n}: {run.card.name}, seed {run.card.seed}", metrics=run.metrics, headlines=run.card.headlines)
        for n, run in enumerate(trained.members, 1)
    ]
    return Card(
        **dict(task.outcome),
        name=recipe.name,
        description=recipe.description,
        input=dataset.input,
        metrics=metrics,
        headlines={split: task.headline(scores) for split, scores in metrics.items()},
        seed=recipe.seed,
        data=dataset.facts,
        parameters=trained.model.count_params(),
        zero_share=zero_share(trained.model),
        members=members,
        notes=notes,
        versions=machine.versions(),
        hardware=machine.hardware(),
    )
