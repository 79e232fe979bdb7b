"""What the report shows beside the card and the history: outputs, sample inputs and mistakes."""

from __future__ import annotations

from typing import Any

import numpy as np

from zoo.data.examples import Dataset, Examples
from zoo.fitting.augment import Augmenter
from zoo.recipe.schema import Recipe
from zoo.runs.card import Card
from zoo.scores import decide, per_class
from zoo.training.scoring import Outputs

SAMPLES = 24
_MOST_POINTS = 100_000


def _spread(examples: Examples) -> Examples:
    """A few examples, with the classes taking turns."""
    rng = np.random.default_rng(0)
    some = examples.take(np.sort(rng.choice(len(examples), min(len(examples), 2000), replace=False)))
    if some.y.ndim > 1:
        return some.take(slice(SAMPLES))
    order = np.argsort(some.y, kind="stable")
    turn = np.arange(len(order)) - np.searchsorted(some.y[order], some.y[order])
    return some.take(order[np.argsort(turn, kind="stable")][:SAMPLES])


def _names(dataset: Dataset, examples: Examples) -> list[str]:
    rows = examples.rows[:, None] if examples.rows.ndim == 1 else examples.rows
    return [" | ".join(dataset.names[row] if len(dataset.names) else f"row {row + 1}" for row in each) for each in rows]


def gather_evidence(recipe: Recipe, dataset: Dataset, card: Card, outputs: Outputs) -> dict[str, Any]:
    samples = _spread(dataset.train)
    evidence: dict[str, Any] = {"samples": samples.x, "sample_labels": samples.y}
    if augment := next((stage.augment for stage in recipe.plan if stage.augment.active), None):
        augmenter = Augmenter(augment, dataset.input.shape, dataset.input.white, (recipe.seed,))
        images = samples.x[:, 0] if dataset.input.pair else samples.x
        evidence["augmented"] = np.asarray(augmenter.apply(images, augmenter.draw(0, len(images))))
    if not outputs:
        return evidence
    split = list(outputs)[-1]
    examples, predicted = getattr(dataset, split), outputs[split]
    stride = -(-len(examples) // _MOST_POINTS)
    evidence |= {"split": split, "y": examples.y}
    if card.task != "multiclass":
        evidence["points"] = {"y": examples.y[::stride], "outputs": predicted[::stride]}
    if card.classes:
        choices = evidence["predicted"] = decide(predicted, card).astype(np.int16)
        confidence = per_class(predicted)[np.arange(len(choices)), choices]
        wrong = np.flatnonzero(choices != examples.y)
        worst = wrong[np.argsort(-confidence[wrong], kind="stable")[:SAMPLES]]
        mistakes = examples.take(worst)
        evidence["mistakes"] = {
            "x": mistakes.x, "y": mistakes.y, "predicted": choices[worst], "confidence": confidence[worst],
            "names": _names(dataset, mistakes),
        }  # fmt: skip
    return evidence
