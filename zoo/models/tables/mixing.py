"""The trained network and boosted trees as one model. Networks win on smooth problems, and trees on stepped ones."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from zoo._utils.libraries import keras
from zoo._utils.machine import own_cores
from zoo.data.examples import Dataset, Examples
from zoo.data.spec import rescaled
from zoo.models.hooks import Finished
from zoo.models.tables.boosting import boost, in_memory, regrown
from zoo.models.tables.trees import tree_layers
from zoo.surgery.graph import graph_of
from zoo.surgery.layer_names import LOGITS, OUTPUT, Tensor
from zoo.tasks import task_of
from zoo.tasks.base import Task

_SHARES = np.linspace(0, 1, 21)
_PULL_TO_HALF = 40
"""In validation rows. With few of them, the best share on those is mostly luck."""

_MARGIN = 0.25
_VALUES_THAT_REPAY_THREADS = 300_000


def _share_of_trees(network: np.ndarray, trees: np.ndarray, validation: Examples, task: Task) -> float:
    losses = [task.loss(validation, task.unlinked((1 - share) * network + share * trees)) for share in _SHARES]
    costs = len(validation) * np.log(np.add(losses, 1e-12)) + _PULL_TO_HALF * (_SHARES - 0.5) ** 2
    return float(_SHARES[costs.argmin()])


def _range_of(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The training targets' range and a quarter of it on each side, but nothing below 0 if none of them is."""
    least, largest = y.min(axis=0).astype(np.float64), y.max(axis=0).astype(np.float64)
    margin = _MARGIN * (largest - least)
    return np.where(least >= 0, np.maximum(least - margin, 0), least - margin), largest + margin


def _mixed(network: Tensor, trees: Tensor, share: float, name: str) -> Tensor:
    layers = keras.layers
    parts = layers.Rescaling(1 - share, name="head_network_share"), layers.Rescaling(share, name="head_trees_share")
    return layers.Add(name=name)([parts[0](network), parts[1](trees)])


def _bounded(x: Tensor, low: np.ndarray, high: np.ndarray) -> Tensor:
    extent = np.maximum(high - low, 1e-12)
    x = rescaled(x, tuple((1 / extent).tolist()), tuple((-low / extent).tolist()), "head_in_range")
    x = keras.layers.ReLU(max_value=1.0, name="head_bound")(x)
    return keras.layers.Rescaling(extent.tolist(), low.tolist(), name="head_range")(x)


def _with_trees(model: keras.Model, dataset: Dataset, trees: Tensor | None, share: float) -> keras.Model:
    """On the network's own layers."""
    task, logits = task_of(dataset.outcome), model.get_layer(LOGITS)
    if not task.sums_logits:
        values = model.get_layer(OUTPUT).input
        values = values if trees is None else _mixed(values, trees, share, "head_mixed")
        output = keras.layers.Identity(name=OUTPUT)(_bounded(values, *_range_of(dataset.train.y)))
    elif trees is None:
        return model
    else:
        logits.name = "head_network"
        output = task.output(_mixed(logits.output, trees, share, LOGITS), dataset.spec)
    return keras.Model(model.inputs[0], output, name=model.name)


def _threads_for(dataset: Dataset) -> AbstractContextManager[Any]:
    """scikit-learn's threads wait for each other at every split, which only a large table repays."""
    import sklearn.ensemble  # noqa: F401 (it loads the library that is to be limited)
    from threadpoolctl import threadpool_limits

    is_large = len(dataset.train) * dataset.input.shape[0] > _VALUES_THAT_REPAY_THREADS
    return threadpool_limits(own_cores() if is_large else 1, "openmp")


def finished(model: keras.Model, dataset: Dataset, with_trees: bool, seed: int, may_use_validation: bool) -> Finished:
    if not with_trees:
        return Finished(_with_trees(model, dataset, None, 0))
    with _threads_for(dataset):
        return _mixed_with_trees(model, dataset, seed, may_use_validation)


def _mixed_with_trees(model: keras.Model, dataset: Dataset, seed: int, may_use_validation: bool) -> Finished:
    from zoo.engine.evaluation import Evaluator
    from zoo.engine.passes import graph_forward

    task, validation = task_of(dataset.outcome), in_memory(dataset.validation)
    width = model.get_layer(LOGITS).output.shape[1]
    if not (boosted := boost(dataset.train, validation, width, task.sums_logits, seed)):
        return Finished(_with_trees(model, dataset, None, 0))
    network, trees = task.linked(Evaluator(graph_forward(graph_of(model))).outputs(validation)), boosted(validation.x)
    if not (share := _share_of_trees(network, trees, validation, task)):
        return Finished(_with_trees(model, dataset, None, 0), ["Boosted trees did not help on the validation rows."])
    left_out = None
    if may_use_validation and len(validation) == len(dataset.validation):
        left_out = (1 - share) * network + share * trees
        left_out = left_out if task.sums_logits else np.clip(left_out, *_range_of(dataset.train.y))
        boosted = regrown(boosted, dataset.train + validation, task.sums_logits, seed)
    note = f"The answer is {1 - share:.0%} the network's and {share:.0%} that of boosted trees."
    note += " Once validated, these were grown again on the validation rows too." * (left_out is not None)
    return Finished(
        _with_trees(model, dataset, tree_layers(model.inputs[0], boosted.forest()), share), [note], left_out
    )
