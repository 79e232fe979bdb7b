"""Letting the data choose a backbone, its depth, and whether unfreezing would help.

A linear head is validated, by leaving out one training example at a time, on the backbone's last block and on
the block before it. The last block has specialized in everyday things. If it does clearly better, the pictures
are of that kind, and frozen features are best. If not, it is dropped, and the rest is worth training.
"""

from __future__ import annotations

from collections.abc import Callable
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
from zoo.graph import graph_of
from zoo.recipe.schema import Recipe

QUICK_TO_TRAIN, BEST_FROZEN = "resnet18", "resnet50"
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


def _sample(dataset: Dataset, seed: int) -> Examples:
    rows = np.sort(np.random.default_rng(seed).permutation(len(dataset.train))[:_MOST_EXAMPLES])
    examples = dataset.train.take(rows)
    return replace(examples, y=np.unique(examples.y, return_inverse=True)[1] if examples.y.ndim == 1 else examples.y)


def _features(model: keras.Model, ends: list[Any], examples: Examples, half: bool) -> list[np.ndarray]:
    """The values of several of a model's rows, from one pass."""
    both = keras.Model(model.inputs[0], keras.layers.Concatenate()(ends) if len(ends) > 1 else ends[0])
    features = Evaluator(Forward(graph_of(both), half), both.variables).outputs(examples)
    return np.split(features, np.cumsum([end.shape[1] for end in ends])[:-1], axis=1)


def _errors(table: dict[str, Any], dataset: Dataset, examples: Examples, half: bool) -> tuple[int, list[float]]:
    """The number of blocks, and the errors of the block before the last, the last, and the last one's maxima."""
    model = build_model(table | {"centre": False}, dataset.spec)
    blocks = list(anatomy_of(model).blocks.values())
    earlier, last = (blocks[index][-1].node.outputs[0] for index in (max(len(blocks) - 2, 0), -1))
    last_map = next((step.node.outputs[0] for step in reversed(blocks[-1]) if len(step.output_shape) == 3), last)
    poolings = (
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.GlobalMaxPooling2D(),
    )
    ends = [
        pool(end) if len(end.shape) == 4 else end for pool, end in zip(poolings, (earlier, last, last_map), strict=True)
    ]
    return len(blocks), [leave_one_out_error(each, examples.y) for each in _features(model, ends, examples, half)]


def _best_frozen(table: dict[str, Any], error: float, measure: Callable[[dict[str, Any]], list[float]]) -> str:
    """Change the table to the larger backbone, if that beats `error`. Returns an account."""
    try:
        _, by_average, by_maximum = measure(table | {"source": BEST_FROZEN})
    except MissingWeights as missing:
        return f"{BEST_FROZEN}, which often does better, was not tried: {missing}"
    if min(by_average, by_maximum) < error:
        table |= {"source": BEST_FROZEN, "pooling": "max" if by_maximum < by_average else "auto"}
    return f"On {BEST_FROZEN} it is {min(by_average, by_maximum):.3f}, so the backbone is {table['source']}."


def settle_choices(recipe: Recipe, dataset: Dataset) -> tuple[Recipe, list[str]]:
    """The recipe with nothing left to choose, and an account of the choices."""
    table = dict(recipe.model)
    any_source, any_depth = table.get("source") == "auto", table.get("blocks") == "auto"
    if table["builder"] != "transfer" or not (any_source or any_depth or any(fit.only_if for fit in recipe.plan)):
        stages = tuple(fit for fit in recipe.stages if fit.only_if != "frozen_is_enough") or recipe.stages
        return recipe.model_copy(update={"stages": stages}), []
    examples, half = _sample(dataset, recipe.seed), uses_bfloat16(recipe.plan[0])
    table["source"] = QUICK_TO_TRAIN if any_source else table["source"]
    table["blocks"] = None if any_depth else table.get("blocks")
    count, (earlier, last, _) = _errors(table, dataset, examples, half)
    note = (
        f"A linear head's leave-one-out error on {table['source']} is {last:.3f}, and {earlier:.3f} a block earlier. "
    )
    if last < CLEARLY_BETTER * earlier:
        finding, table["centre"] = "frozen_is_enough", table["head"] == "new"
        note += "Frozen features suit these pictures. "
        if any_source and any_depth and table["weights"] == "imagenet":
            note += _best_frozen(table, last, lambda rival: _errors(rival, dataset, examples, half)[1])
    else:
        finding, table["blocks"] = "unfreezing_helps", max(count - 1, 1) if any_depth else table["blocks"]
        note += "The last block does not know these pictures, so unfreezing should help."
    stages = tuple(fit for fit in recipe.plan if fit.only_if in (None, finding)) or recipe.plan
    return recipe.model_copy(update={"model": table, "stages": stages}), [note.strip()]


def centre_features(model: keras.Model, recipe: Recipe, dataset: Dataset) -> None:
    """One scale for all features keeps their proportions, so plain descent favours the strong ones, as ridge does."""
    layer = model.get_layer("pool_centre")
    features = _features(model, [layer.input], _sample(dataset, recipe.seed), uses_bfloat16(recipe.plan[0]))[0]
    layer.scale = 1 / max(float(np.sqrt(features.var(axis=0).sum())), 1e-6)
    layer.offset = (-features.mean(axis=0) * layer.scale).tolist()
