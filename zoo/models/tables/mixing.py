"""The trained network and its partners as one model. Networks win on smooth problems, and trees on stepped ones."""

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from zoo._utils.libraries import keras
from zoo._utils.machine import own_cores
from zoo._utils.threads import in_background
from zoo.data.examples import Dataset, Examples
from zoo.data.spec import rescaled
from zoo.data.tables.samples import in_memory
from zoo.models.hooks import Finished, Finisher
from zoo.models.tables.partners import Partner, Partners
from zoo.surgery.graph import graph_of
from zoo.surgery.layer_names import LOGITS, OUTPUT, TREE_HEAD, Tensor
from zoo.tasks import task_of
from zoo.tasks.base import Task

_SHARES = np.linspace(0, 1, 21)
_PULL = 40
"""Toward the usual share, in held-out rows. With few of them, the best share on those is mostly luck."""
_USUAL_LINEAR_SHARE = 0.3

_MARGIN = 0.25
_VALUES_THAT_REPAY_THREADS = 300_000


def _best_share(first: np.ndarray, second: np.ndarray, examples: Examples, task: Task, usual: float) -> float:
    """The second's."""
    losses = [task.loss(examples, task.unlinked((1 - share) * first + share * second)) for share in _SHARES]
    costs = len(examples) * np.log(np.add(losses, 1e-12)) + _PULL * (_SHARES - usual) ** 2
    return float(_SHARES[costs.argmin()])


def _range_of(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The training targets' range and a quarter of it on each side, but nothing below 0 if none of them is."""
    least, largest = y.min(axis=0).astype(np.float64), y.max(axis=0).astype(np.float64)
    margin = _MARGIN * (largest - least)
    return np.where(least >= 0, np.maximum(least - margin, 0), least - margin), largest + margin


def _mixed(network: Tensor, others: list[tuple[Tensor, float]], name: str) -> Tensor:
    """Each of the others comes with its share, and the network has the rest."""
    layers = keras.layers
    parts = [layers.Rescaling(1 - sum(share for _, share in others), name="head_network_share")(network)]
    for number, (values, share) in enumerate(others, 1):
        parts.append(layers.Rescaling(share, name=f"{TREE_HEAD}_share{number}")(values))
    return layers.Add(name=name)(parts)


def _bounded(x: Tensor, low: np.ndarray, high: np.ndarray) -> Tensor:
    extent = np.maximum(high - low, 1e-12)
    x = rescaled(x, tuple((1 / extent).tolist()), tuple((-low / extent).tolist()), "head_in_range")
    x = keras.layers.ReLU(max_value=1.0, name="head_bound")(x)
    return keras.layers.Rescaling(extent.tolist(), low.tolist(), name="head_range")(x)


def _joined(model: keras.Model, dataset: Dataset, others: list[tuple[Tensor, float]]) -> keras.Model:
    """On the network's own layers."""
    task, logits = task_of(dataset.outcome), model.get_layer(LOGITS)
    if not task.sums_logits:
        values = model.get_layer(OUTPUT).input
        values = _mixed(values, others, "head_mixed") if others else values
        output = keras.layers.Identity(name=OUTPUT)(_bounded(values, *_range_of(dataset.train.y)))
    elif not others:
        return model
    else:
        logits.name = "head_network"
        output = task.output(_mixed(logits.output, others, LOGITS), dataset.spec)
    return keras.Model(model.inputs[0], output, name=model.name)


def _grown(partners: Partners) -> Partner | None:
    """scikit-learn's threads wait for each other at every split, which only a large table repays."""
    import sklearn.ensemble  # noqa: F401 (it loads the library that is to be limited)

    is_large = len(partners.rows) * partners.rows.source.shape[1] > _VALUES_THAT_REPAY_THREADS
    with threadpool_limits(max(own_cores() // 2, 1) if is_large else 1, user_api="openmp"):
        return partners.trees()


def finisher(model: keras.Model, dataset: Dataset, with_trees: bool, seed: int, may_use_validation: bool) -> Finisher:
    """The trees grow in another thread while the network trains."""
    if not with_trees:
        return lambda: Finished(_joined(model, dataset, []))
    with_validation = may_use_validation and len(in_memory(dataset.validation)) == len(dataset.validation)
    partners = Partners(model, dataset, seed, with_validation)
    growing = in_background(partial(_grown, partners))
    return lambda: _with_partners(model, dataset, partners, growing.result())


def _with_partners(model: keras.Model, dataset: Dataset, partners: Partners, trees: Partner | None) -> Finished:
    from zoo.engine.evaluation import Evaluator
    from zoo.engine.passes import graph_forward

    task = task_of(dataset.outcome)
    if not trees:
        return Finished(_joined(model, dataset, []))
    together, linear_share = trees.validation, 0.0
    if linear := partners.linear():
        assert trees.left_out is not None and linear.left_out is not None
        linear_share = _best_share(trees.left_out, linear.left_out, partners.rows, task, _USUAL_LINEAR_SHARE)
        together = (1 - linear_share) * trees.validation + linear_share * linear.validation

    # The better a linear model does, the less is left for a network to find.
    network = task.linked(Evaluator(graph_forward(graph_of(model))).outputs(partners.validation))
    if not (share := _best_share(network, together, partners.validation, task, 0.5 + 0.2 * linear_share)):
        return Finished(_joined(model, dataset, []), ["Boosted trees did not help on the validation rows."])

    shares = (trees, share * (1 - linear_share)), (linear, share * linear_share)
    mixed = _joined(model, dataset, [(partner.layers(), own) for partner, own in shares if partner and own])
    note = f"The answer is {1 - share:.0%} the network's and {share * (1 - linear_share):.0%} that of boosted trees."
    note += f" The other {share * linear_share:.0%} is a linear model's." * bool(linear_share)
    if not partners.with_validation:
        return Finished(mixed, [note])
    left_out = (1 - share) * network + share * together
    left_out = left_out if task.sums_logits else np.clip(left_out, *_range_of(dataset.train.y))
    note += " All but the network have seen the validation rows too, whose score is from fits that left them out."
    return Finished(mixed, [note], left_out)
