"""A model's forward pass, as the engine calls it."""

import inspect
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from zoo._utils.libraries import keras
from zoo.surgery.graph import Graph, Step, leaf_layers
from zoo.surgery.layer_names import LOGITS, MEMBER_LOGITS, Tensor


class Passed(NamedTuple):
    output: Tensor
    logits: Tensor | None
    added_losses: list[Tensor]
    members: int = 1
    """So many rows in a row are answers to one example."""


def scales_columns(step: Step) -> bool:
    """Such a scaling is learned from a fold's rows. Held in a variable, it lets the folds share compiled code."""
    layer = step.layer
    return type(layer) is keras.layers.Rescaling and len(step.output_shape) == 1 and np.ndim(layer.offset) == 1


def _scaling(step: Step) -> keras.Variable:
    rows = [np.broadcast_to(each, step.output_shape) for each in (step.layer.scale, step.layer.offset)]
    return keras.Variable(np.array(rows, np.float32), trainable=False, autocast=False)


def _each_once(things: Iterable[Any]) -> list[Any]:
    return list({id(thing): thing for thing in things}.values())


def _moving_norms(layers: Iterable[Any]) -> list[keras.Layer]:
    return _each_once(each for each in layers if isinstance(each, keras.layers.BatchNormalization) and each.trainable)


class GraphForward:
    """Calls the stock layers of a graph one by one."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.under_xla = graph, False
        self.logits = graph.last_named(LOGITS)
        members = graph.last_named(MEMBER_LOGITS)
        self.mean_of_members = graph.only_reader(members) if members else None
        self.convolutions = [
            step
            for step in graph.steps
            if any(len(weight.shape) > 2 for weight in step.weights) and step is not members
        ]
        self.scalings = {step: _scaling(step) for step in graph.steps if scales_columns(step)}
        held = _each_once(variable for step in graph.steps for variable in getattr(step.layer, "variables", ()))
        self.variables = [*held, *self.scalings.values()]
        self.moving_norms = _moving_norms(step.layer for step in graph.steps)

    @cached_property
    def as_product(self) -> bool:
        """Whether its convolutions are run as a matrix product under XLA."""
        return False

    def __call__(self, inputs: Sequence[Tensor], training: bool) -> Passed:
        values = self._values(inputs, training)
        logits = values[self.logits.outputs[0]] if self.logits else None
        members = self.mean_of_members.input_shape[0] if training and self.mean_of_members else 1
        return Passed(keras.ops.cast(values[self.graph.output], "float32"), logits, [], members)

    def _values(self, inputs: Sequence[Tensor], training: bool) -> dict[int, Tensor]:
        return self.graph.run(inputs, lambda step, values: self._call_layer(step, values, training))

    def _call_layer(self, step: Step, values: list[Tensor], training: bool) -> Tensor:
        if training and step is self.mean_of_members:  # From here on, each member's answer is a row of its own.
            return keras.ops.reshape(values[0], (-1, step.output_shape[0]))
        if step in self.scalings:
            return keras.ops.cast(values[0], "float32") * self.scalings[step][0] + self.scalings[step][1]
        if "training" in inspect.signature(step.layer.call).parameters:
            return step.call(step.layer, values, training=training)
        return step.call(step.layer, values)


class ModelForward:
    """Calls the model as it is, for layers of the user's own, whose workings we cannot know."""

    logits = None

    def __init__(self, model: keras.Model) -> None:
        self.model, self.variables = model, model.variables
        self.moving_norms = _moving_norms(leaf_layers(model))

    def __call__(self, inputs: Sequence[Tensor], training: bool) -> Passed:
        output = self.model(inputs[0] if len(inputs) == 1 else list(inputs), training=training)
        return Passed(
            output, None, [loss for layer in self.model._flatten_layers() for loss in layer._get_own_losses()]
        )


Forward = GraphForward | ModelForward
