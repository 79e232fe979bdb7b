"""Scoring a trained model on the held-out splits, and writing its card."""

from __future__ import annotations

import numpy as np

from zoo import machine
from zoo.backend import keras
from zoo.data.examples import Dataset
from zoo.fitting.evaluation import Evaluator
from zoo.fitting.forward import forward_of
from zoo.recipe.schema import Recipe
from zoo.runs.card import Card, Outcome
from zoo.scores import card_metrics, choose_threshold, score

Outputs = dict[str, np.ndarray]


def held_out_outputs(model: keras.Model, dataset: Dataset) -> Outputs:
    """The model's outputs on each split that has examples. This is the one time that the test set is read."""
    evaluator = Evaluator(forward_of(model))
    splits = {"validation": dataset.validation, "test": dataset.test}
    return {name: evaluator.outputs(examples) for name, examples in splits.items() if len(examples)}


def decision_rule(dataset: Dataset, outputs: Outputs) -> Outcome:
    outcome = dataset.outcome
    if outcome.task != "binary":
        return outcome
    validated = "validation" in outputs and not dataset.input.pair
    threshold = choose_threshold(dataset.validation.y, outputs["validation"], outcome) if validated else 0.5
    return outcome.model_copy(update={"threshold": threshold})


def scores_of(recipe: Recipe, dataset: Dataset, outputs: Outputs, outcome: Outcome) -> dict[str, dict[str, float]]:
    names = dict.fromkeys([*card_metrics(outcome), *(name for stage in recipe.plan for name in stage.metrics)])
    metrics = {}
    for split, predicted in outputs.items():
        y = getattr(dataset, split).y
        metrics[split] = score(y, predicted, outcome, names)
        if outcome.classes:
            metrics[split]["majority_accuracy"] = float(np.mean(y == np.bincount(dataset.train.y).argmax()))
    return metrics


def zero_share(model: keras.Model) -> float:
    kernels = [weight for weight in model.get_weights() if weight.ndim > 1]
    return 1 - sum(map(np.count_nonzero, kernels)) / sum(kernel.size for kernel in kernels) if kernels else 0.0


def _warnings(metrics: dict[str, dict[str, float]]) -> list[str]:
    scores = metrics.get("validation") or metrics.get("test") or {}
    if scores.get("balanced_accuracy", 1) == 1 or "majority_accuracy" not in scores:
        useless = scores.get("r2", 1) <= 0
    else:
        useless = scores["accuracy"] <= scores["majority_accuracy"] + 0.01 and scores.get("roc_auc", 0) < 0.6
    advice = "The model is no better than a constant guess. If the loss rose or stalled, try another fit.learning_rate."
    return [advice] if useless else []


def make_card(recipe: Recipe, dataset: Dataset, model: keras.Model, outputs: Outputs, notes: list[str]) -> Card:
    outcome = decision_rule(dataset, outputs)
    metrics = scores_of(recipe, dataset, outputs, outcome)
    return Card(
        **outcome.model_dump(),
        name=recipe.name,
        description=recipe.description,
        input=dataset.input,
        metrics=metrics,
        seed=recipe.seed,
        data=dataset.facts,
        parameters=model.count_params(),
        zero_share=zero_share(model),
        notes=[*dataset.notes, *notes, *_warnings(metrics)],
        versions=machine.versions(),
        hardware=machine.hardware(),
    )
