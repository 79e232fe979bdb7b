"""The trained network and boosted trees as one model. Networks win on smooth problems, and trees on stepped ones."""

from __future__ import annotations

import numpy as np

from zoo._utils.libraries import keras
from zoo.data.examples import Dataset, Examples
from zoo.data.spec import rescaled
from zoo.models.tables.boosting import Fitted, boost, in_memory
from zoo.models.tables.trees import tree_layers
from zoo.surgery.graph import graph_of
from zoo.surgery.layer_names import LOGITS, OUTPUT, Tensor
from zoo.tasks import task_of
from zoo.tasks.base import Task

_SHARES = np.linspace(0, 1, 21)
_PULL_TO_HALF = 40
"""In validation rows. With few of them, the best share on those is mostly luck."""
_MOST_VALIDATION_ROWS = 20_000
_MARGIN = 0.25


def _share_of_trees(model: keras.Model, boosted: Fitted, validation: Examples, task: Task) -> float:
    from zoo.engine.evaluation import Evaluator
    from zoo.engine.passes import graph_forward

    outputs = Evaluator(graph_forward(graph_of(model))).outputs(validation)
    network, trees = task.linked(outputs), boosted(validation.x)
    losses = [task.loss(validation, task.unlinked((1 - share) * network + share * trees)) for share in _SHARES]
    return float(
        _SHARES[np.argmin(len(validation) * np.log(np.add(losses, 1e-12)) + _PULL_TO_HALF * (_SHARES - 0.5) ** 2)]
    )


def _mixed(network: Tensor, trees: Tensor, share: float, name: str) -> Tensor:
    layers = keras.layers
    parts = layers.Rescaling(1 - share, name="head_network_share"), layers.Rescaling(share, name="head_trees_share")
    return layers.Add(name=name)([parts[0](network), parts[1](trees)])


def _bounded(x: Tensor, y: np.ndarray) -> Tensor:
    """Within the training targets' range and a quarter of it on each side, but never below 0 if none was."""
    least, largest = y.min(axis=0).astype(np.float64), y.max(axis=0).astype(np.float64)
    margin = _MARGIN * (largest - least)
    low = np.where(least >= 0, np.maximum(least - margin, 0), least - margin)
    extent = np.maximum(largest + margin - low, 1e-12)
    x = rescaled(x, tuple((1 / extent).tolist()), tuple((-low / extent).tolist()), "head_in_range")
    x = keras.layers.ReLU(max_value=1.0, name="head_bound")(x)
    return keras.layers.Rescaling(extent.tolist(), low.tolist(), name="head_range")(x)


def finished(model: keras.Model, dataset: Dataset, with_trees: bool, seed: int) -> tuple[keras.Model, list[str]]:
    """On the network's own layers, and an account."""
    task, inputs, logits = task_of(dataset.outcome), model.inputs[0], model.get_layer(LOGITS)
    validation, width = in_memory(dataset.validation, _MOST_VALIDATION_ROWS), logits.output.shape[1]
    boosted = boost(dataset.train, validation, width, task.sums_logits, seed) if with_trees else None
    share = _share_of_trees(model, boosted, validation, task) if boosted else 0
    trees, notes = None, ["Boosted trees did not help on the validation rows."] if boosted else []
    if boosted and share:
        trees = tree_layers(inputs, forest := boosted.forest())
        notes = [f"The answer is {1 - share:.0%} the network's and {share:.0%} that of {len(forest.paths):,} trees."]
    if task.sums_logits:
        if trees is None:
            return model, notes
        logits.name = "head_network"
        output = task.output(_mixed(logits.output, trees, share, LOGITS), dataset.spec)
    else:
        values = model.get_layer(OUTPUT).input
        values = values if trees is None else _mixed(values, trees, share, "head_mixed")
        output = keras.layers.Identity(name=OUTPUT)(_bounded(values, dataset.train.y))
    return keras.Model(inputs, output, name=model.name), notes
