"""A user's model cut after its frozen base, whose output is computed once for each example."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from zoo._utils import machine
from zoo._utils.libraries import keras
from zoo.engine.backends.chosen import backend
from zoo.engine.evaluation import quick_batch_size
from zoo.engine.passes import graph_forward, is_plain_layer
from zoo.fitting.compiled_loss import fits_graph, graph_inputs
from zoo.fitting.feeds import ArrayFeed
from zoo.fitting.limits import overrides
from zoo.surgery.graph import Graph, Step, all_layers, functional_of, graph_of, is_stock


def _is_fixed(step: Step) -> bool:
    """Whether it gives an example the same output in every epoch, in training and in validation."""

    def is_settled(layer: Any) -> bool:
        draws = hasattr(layer, "seed_generator") or hasattr(layer, "generator")
        is_random = draws and step.training is not False and any(_chances(layer))
        is_opaque = isinstance(layer, keras.layers.Lambda) or getattr(layer, "stateful", False)
        moves = layer.trainable and layer.weights and not isinstance(layer, keras.layers.Normalization)
        return is_plain_layer(layer) and not (is_random or is_opaque or moves)

    return is_stock(step.layer) and all(map(is_settled, all_layers(step.layer)))


def _chances(layer: Any) -> list[Any]:
    """Of a layer that has random numbers: its rates of dropout, or else True, since it always uses them."""
    return [getattr(layer, name) for name in ("rate", "dropout", "recurrent_dropout") if hasattr(layer, name)] or [True]


def _base_of(graph: Graph) -> Graph:
    """The steps that depend on nothing that changes. Its outputs are all that the other steps read of it."""
    fixed, steps = set(graph.inputs), []
    for step in graph.steps:
        if fixed.issuperset(step.inputs) and _is_fixed(step):
            fixed.update(step.outputs)
            steps.append(step)
    read = [number for step in graph.steps if not fixed.issuperset(step.outputs) for number in step.inputs]
    first, *more = dict.fromkeys(number for number in (*read, *graph.outputs) if number in fixed)
    return replace(graph, steps=tuple(steps), output=first, more_outputs=tuple(more))


def _call(step: Step, values: list[Any]) -> Any:
    is_told = step.training is not None and isinstance(step.layer, keras.Layer)
    return step.call(step.layer, values, **({"training": step.training} if is_told else {}))


class FrozenBase:
    def __init__(self, model: keras.Model, base: Graph, rest: keras.Model, half: bool) -> None:
        """`rest` is on the model's own layers, and takes the base's outputs."""
        self.model, self.base, self.rest = model, base, rest
        forward = graph_forward(base, half)

        def features(*x: Any) -> list[Any]:
            return keras.tree.flatten(forward(x, training=False).output)

        self.compute, self.size = backend.compile_function(features, forward.variables), quick_batch_size(forward)

    @property
    def weights(self) -> list[np.ndarray]:
        return [weight.numpy() for step in self.base.steps for weight in step.weights]

    def empty_feed(self, feed: ArrayFeed) -> ArrayFeed:
        """With room for the features in place of x."""
        room = tuple(np.zeros((feed.count, *each.shape[1:]), each.dtype) for each in self.rest.inputs)
        return replace(feed, arrays=(room, *feed.arrays[1:]))

    def fill(self, feed: ArrayFeed, features: ArrayFeed) -> None:
        for start in range(0, feed.count, self.size):
            rows = slice(start, start + self.size)
            x = keras.tree.map_structure(lambda each, rows=rows: np.asarray(each[rows]), feed.arrays[0])
            found = self.compute(*map(keras.ops.convert_to_numpy, graph_inputs(self.model, x)))
            for room, values in zip(features.arrays[0], found, strict=True):
                room[rows] = values
        features.data = tuple(keras.tree.flatten(features.arrays))  # Another tuple goes to the device again.


def _can_be_cut(model: keras.Model, feeds: list[ArrayFeed]) -> bool:
    """It is a graph, and nothing but its layers reads x."""
    reads_x = overrides(model, "compute_loss") or overrides(model, "compute_metrics")
    adds_losses = any(isinstance(each, keras.Model) and each.activity_regularizer for each in all_layers(model))
    has_targets = all(isinstance(feed.arrays, tuple) and len(feed.arrays) > 1 for feed in feeds)
    if reads_x or adds_losses or not has_targets or not functional_of(model):
        return False
    return all(fits_graph(model, feed.sample[0]) for feed in feeds)


def _multiplies(step: Step) -> bool:
    """Looking up an embedding is no slower than looking up a kept output."""
    return type(step.layer) is not keras.layers.Embedding and any(len(weight.shape) > 1 for weight in step.weights)


def _symbolic_outputs(model: keras.Model, base: Graph) -> list[Any]:
    tensors = dict(zip(base.inputs, model.inputs, strict=True))
    for step in base.steps:
        tensors.update(zip(step.outputs, step.node.outputs, strict=True))
    return [tensors[number] for number in base.outputs]


def frozen_base(model: keras.Model, feeds: list[ArrayFeed], half: bool) -> FrozenBase | None:
    """If there is one that is worth keeping the output of, and that fits in memory."""
    if not _can_be_cut(model, feeds):
        return None
    graph = graph_of(model, literal=True)
    base = _base_of(graph)
    kept = _symbolic_outputs(model, base)
    values = sum(math.prod(side or math.inf for side in each.shape[1:]) for each in kept)
    if not any(map(_multiplies, base.steps)) or 4 * values * sum(feed.count for feed in feeds) > machine.memory() / 4:
        return None
    inputs = tuple(keras.Input(each.shape[1:], dtype=each.dtype) for each in kept)
    later = Graph(tuple(step for step in graph.steps if step not in base.steps), base.outputs, graph.output)
    found = later.run(inputs, _call)
    return FrozenBase(model, base, keras.Model(inputs, [found[number] for number in graph.outputs]), half)


class Features(keras.callbacks.Callback):
    """Computes the features before the first epoch, and again if a callback has changed the base's weights."""

    def __init__(self, base: FrozenBase, feeds: list[ArrayFeed], may_change: bool) -> None:
        super().__init__()
        self.base, self.may_change = base, may_change
        self.pairs = [(feed, base.empty_feed(feed)) for feed in feeds]
        self._made_with: list[np.ndarray] | None = None

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        weights = self.base.weights if self.may_change else []
        if self._made_with is None or not all(map(np.array_equal, weights, self._made_with, strict=True)):
            for feed, features in self.pairs:
                self.base.fill(feed, features)
            self._made_with = weights
