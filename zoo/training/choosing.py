"""Letting the data choose a backbone, its depth, and whether unfreezing would help.

A linear head is validated, by leaving out one training example at a time, on the backbone's last block and on
the block before it. The last block has specialized in everyday things. If it does clearly better, the pictures
are of that kind, and frozen features are best. If not, it is dropped, and the rest is worth training.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from zoo.backend import keras
from zoo.blocks import anatomy_of
from zoo.building import build_model
from zoo.data.examples import Dataset, Examples
from zoo.errors import MissingWeights
from zoo.fitting.evaluation import Evaluator
from zoo.fitting.forward import Forward
from zoo.fitting.stage import uses_bfloat16
from zoo.recipe.schema import Recipe

QUICK_TO_TRAIN, BEST_FROZEN = "resnet18", "efficientnet_b0"
CLEARLY_BETTER = 0.97
_MOST_EXAMPLES = 600


def leave_one_out_error(features: np.ndarray, y: np.ndarray) -> float:
    """Of ridge regression, which has a closed form for it, as a share of the error of a constant guess."""
    targets = np.eye(y.max() + 1)[y] if y.ndim == 1 else y - y.mean(axis=0)
    centred = features.astype(np.float64) - features.mean(axis=0)
    kernel = centred @ centred.T
    inverse = np.linalg.inv(kernel / max(kernel.diagonal().mean(), 1e-12) + 1 + np.eye(len(y)))
    residuals = inverse @ targets / inverse.diagonal()[:, None]
    return float(np.mean(residuals**2) / max(targets.var(axis=0).mean(), 1e-12))


def _errors_of_last_blocks(table: dict[str, Any], dataset: Dataset, examples: Examples, half: bool) -> dict[int, float]:
    """By the number of blocks kept. One pass gives both, as the averages of their maps side by side."""
    model = build_model(table, dataset.spec)
    blocks = list(anatomy_of(model).blocks.values())
    ends = {count: blocks[count - 1][-1].node.outputs[0] for count in range(max(len(blocks) - 1, 1), len(blocks) + 1)}
    rows = [keras.layers.GlobalAveragePooling2D()(end) if len(end.shape) == 4 else end for end in ends.values()]
    both = keras.Model(model.inputs[0], keras.layers.Concatenate()(rows) if len(rows) > 1 else rows[0])
    features = Evaluator(Forward(anatomy_of(both).graph, half), both.variables).outputs(examples)
    pieces = np.split(features, np.cumsum([row.shape[1] for row in rows])[:-1], axis=1)
    return {count: leave_one_out_error(piece, examples.y) for count, piece in zip(ends, pieces, strict=True)}


def settle_choices(recipe: Recipe, dataset: Dataset) -> tuple[Recipe, list[str]]:
    """The recipe with nothing left to choose, and an account of the choices."""
    table = dict(recipe.model)
    is_open = "auto" in (table.get("source"), table.get("blocks")) or any(fit.only_if_it_helps for fit in recipe.plan)
    if table["builder"] != "transfer" or not is_open:
        return recipe, []
    rng, half = np.random.default_rng(recipe.seed), uses_bfloat16(recipe.plan[0])
    examples = dataset.train.take(np.sort(rng.permutation(len(dataset.train))[:_MOST_EXAMPLES]))
    examples = replace(
        examples, y=np.unique(examples.y, return_inverse=True)[1] if examples.y.ndim == 1 else examples.y
    )
    any_source, any_depth = table["source"] == "auto", table.get("blocks") == "auto"
    table |= {
        "source": QUICK_TO_TRAIN if any_source else table["source"],
        "blocks": None if any_depth else table.get("blocks"),
    }
    errors = _errors_of_last_blocks(table, dataset, examples, half)
    earlier, last = min(errors), max(errors)
    familiar = errors[last] < CLEARLY_BETTER * errors[earlier]
    notes = [
        f"A linear head's leave-one-out error on {table['source']}: "
        f"{errors[earlier]:.3f} after block {earlier}, {errors[last]:.3f} after block {last}."
    ]
    if not familiar:
        table["blocks"] = earlier if any_depth else table["blocks"]
        notes[0] += " The last block does not know these pictures, so unfreezing should help."
        return recipe.model_copy(update={"model": table}), notes
    notes[0] += " Frozen features suit these pictures, so nothing is unfrozen."
    if any_source and any_depth and table["weights"] == "imagenet":
        try:
            rival = _errors_of_last_blocks(table | {"source": BEST_FROZEN}, dataset, examples, half)
            table["source"] = BEST_FROZEN if rival[max(rival)] < errors[last] else table["source"]
            notes[0] += f" On {BEST_FROZEN} it is {rival[max(rival)]:.3f}, so the backbone is {table['source']}."
        except MissingWeights as error:
            notes.append(f"{BEST_FROZEN}, which often does better, was not tried: {error}")
    stages = tuple(fit for fit in recipe.plan if not fit.only_if_it_helps) or recipe.plan
    return recipe.model_copy(update={"model": table, "stages": stages}), notes
