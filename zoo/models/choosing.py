"""Letting the data choose a backbone, its depth, and whether unfreezing would help.

A linear head is validated, by leaving out one training example at a time, on frozen features. A large transformer's
are far better than a small ResNet's on everyday things, and no better on unfamiliar pictures. Failing that, a CNN's
last block is compared with the block before it, since it has specialized in everyday things too. If it is no better,
it is dropped, and the rest is worth training.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from zoo._utils.libraries import keras, stock_settings
from zoo.config.options import resolve_model
from zoo.config.recipe import Recipe
from zoo.data.examples import Dataset, Examples
from zoo.errors import MissingWeights
from zoo.models.building import build_model
from zoo.models.cutting import averaged
from zoo.surgery.blocks import anatomy_of
from zoo.surgery.graph import graph_of
from zoo.surgery.layer_names import CENTRE
from zoo.tasks import task_of

QUICK_TO_TRAIN, BEST_FROZEN = "resnet18", "dinov2_small"
CLEARLY_BETTER, FAR_BETTER = 0.97, 0.85
_EXAMPLES_TO_CHOOSE, _EXAMPLES_TO_CENTRE = 600, 48


def leave_one_out_error(features: np.ndarray, targets: np.ndarray) -> float:
    """Of ridge regression, which has a closed form for it, as a share of the error of a constant guess."""

    centred = features.astype(np.float64) - features.mean(axis=0)
    kernel = centred @ centred.T
    inverse = np.linalg.inv(kernel / max(kernel.diagonal().mean(), 1e-12) + 1 + np.eye(len(targets)))
    residuals = inverse @ targets / inverse.diagonal()[:, None]
    return float(np.mean(residuals**2) / max(targets.var(axis=0).mean(), 1e-12))


def _features(model: keras.Model, ends: list[Any], recipe: Recipe, examples: Examples) -> list[np.ndarray]:
    """The values of several of a model's rows, from one pass."""
    from zoo.engine.evaluation import Evaluator
    from zoo.engine.passes import graph_forward
    from zoo.engine.strategy import uses_bfloat16

    both = keras.Model(model.inputs[0], keras.layers.Concatenate()(ends) if len(ends) > 1 else ends[0])
    features = Evaluator(graph_forward(graph_of(both), uses_bfloat16(recipe.fits[0]))).outputs(examples)
    return np.split(features, np.cumsum([end.shape[1] for end in ends])[:-1], axis=1)


def sample_of(dataset: Dataset, seed: int, count: int) -> Examples:
    return dataset.train.take(np.sort(np.random.default_rng(seed).permutation(len(dataset.train))[:count]))


@stock_settings()
def block_errors(table: dict[str, Any], recipe: Recipe, dataset: Dataset) -> tuple[int, list[float]]:
    """The number of blocks, and the errors of a linear head on the block before the last and on the last."""
    model = build_model(table | {"centre": False}, dataset.spec)
    blocks, examples = list(anatomy_of(model).blocks.values()), sample_of(dataset, recipe.seed, _EXAMPLES_TO_CHOOSE)
    ends = [averaged(blocks[index][-1].node.outputs[0]) for index in (max(len(blocks) - 2, 0), -1)]
    targets = task_of(dataset.outcome).as_numbers(examples.y)
    return len(blocks), [leave_one_out_error(each, targets) for each in _features(model, ends, recipe, examples)]


def _rivals_error(table: dict[str, Any], recipe: Recipe, dataset: Dataset) -> tuple[float, str]:
    try:
        error = block_errors(table | {"source": BEST_FROZEN}, recipe, dataset)[1][-1]
    except MissingWeights as missing:
        return np.inf, f"{BEST_FROZEN}, which is better for everyday things, was not tried: {missing}"
    return error, f"On {BEST_FROZEN} it is {error:.3f}."


def _finding(table: dict[str, Any], recipe: Recipe, dataset: Dataset) -> tuple[str, str]:
    """Which stages suit the data, and an account. What the recipe leaves open is settled in `table`."""
    any_source, any_depth = (recipe.model.get(key) == "auto" for key in ("source", "blocks"))
    if table["source"] == BEST_FROZEN:
        return "frozen_is_enough", f"{BEST_FROZEN} is left frozen."
    count, (earlier, last) = block_errors(table, recipe, dataset)
    note = f"A linear head's leave-one-out error on {table['source']} is {last:.3f}, and {earlier:.3f} a block earlier."
    if any_source and any_depth and table["weights"] == "imagenet":
        rivals, account = _rivals_error(table, recipe, dataset)
        note += f" {account}"
        table["source"] = BEST_FROZEN if rivals < FAR_BETTER * min(earlier, last) else table["source"]
    if table["source"] == BEST_FROZEN or last < CLEARLY_BETTER * earlier:
        return "frozen_is_enough", f"{note} Frozen features suit these pictures, and the backbone is {table['source']}."
    table["blocks"] = max(count - 1, 1) if any_depth else table["blocks"]
    return "unfreezing_helps", f"{note} The last block does not know these pictures, so unfreezing should help."


def settle(recipe: Recipe, dataset: Dataset) -> tuple[Recipe, list[str]]:
    table, plan, notes = dict(recipe.model), recipe.plan, []
    if "auto" in (table["source"], table.get("blocks")) or (plan == "auto" and recipe.plans):
        table["source"] = QUICK_TO_TRAIN if table["source"] == "auto" else table["source"]
        table["blocks"] = None if table.get("blocks") == "auto" else table.get("blocks")
        finding, note = _finding(table, recipe, dataset)
        plan, notes = finding if plan == "auto" else plan, [note]
    if table["centre"] == "auto":
        table["centre"] = plan == "frozen_is_enough"
    return recipe.model_copy(
        update={"model": resolve_model(table), "plan": plan if plan in recipe.plans else "auto"}
    ), notes


@stock_settings()
def centre_features(model: keras.Model, recipe: Recipe, dataset: Dataset) -> None:
    """One scale for all features keeps their proportions, so plain descent favours the strong ones, as ridge does."""
    layer = model.get_layer(CENTRE)
    features = _features(model, [layer.input], recipe, sample_of(dataset, recipe.seed, _EXAMPLES_TO_CENTRE))[0]
    layer.scale = 1 / max(float(np.sqrt(features.var(axis=0).sum())), 1e-6)
    layer.offset = (-features.mean(axis=0) * layer.scale).tolist()
