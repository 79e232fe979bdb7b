"""A model's forward pass, as the engine calls it."""

import inspect
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from zoo._utils.libraries import keras
from zoo.engine.cpu.stand_ins import with_stand_ins
from zoo.engine.passed import Passed, in_float32
from zoo.surgery.graph import Graph, Step, all_layers, each_once, is_stock
from zoo.surgery.layer_names import LOGITS, MEMBER_LOGITS, Tensor


def _scaling(step: Step) -> keras.Variable:
    """Such a scaling is learned from a fold's rows. Held in a variable, it lets the folds share compiled code."""
    rows = [np.broadcast_to(each, step.output_shape) for each in (step.layer.scale, step.layer.offset)]
    return keras.Variable(np.array(rows, np.float32), trainable=False, autocast=False)


def _convolves(layer: Any) -> bool:
    """Or attends. Either takes products that are large beside the work around them."""
    return any(len(weight.shape) > 2 for weight in getattr(layer, "weights", ()))


class Forward:
    variables: list[keras.Variable]
    logits: Step | None = None
    under_xla = False

    @property
    def layers(self) -> list[Any]:
        """Those inside other layers too."""
        raise NotImplementedError

    def _pass(self, inputs: Sequence[Tensor], training: bool) -> Passed:
        raise NotImplementedError

    def __call__(self, inputs: Sequence[Tensor], training: bool) -> Passed:
        with with_stand_ins(self.layers, self.under_xla):
            return self._pass(inputs, training)

    @property
    def convolves(self) -> bool:
        return any(map(_convolves, self.layers))

    @property
    def moving_norms(self) -> list[Any]:
        return [each for each in self.layers if isinstance(each, keras.layers.BatchNormalization) and each.trainable]

    @property
    def is_known(self) -> bool:
        """No code of the user's runs in it, and no layer remembers one batch in the next."""
        return all(
            is_stock(layer) and not isinstance(layer, keras.layers.Lambda) and not getattr(layer, "stateful", False)
            for layer in self.layers
        )

    @cached_property
    def as_product(self) -> bool:
        """Whether its convolutions are run as a matrix product under XLA."""
        return False


class GraphForward(Forward):
    """Calls the stock layers of a graph one by one."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.logits, members = (
            None if graph.is_literal else graph.last_named(each) for each in (LOGITS, MEMBER_LOGITS)
        )
        self.mean_of_members = graph.only_reader(members) if members else None
        self.convolutions = [step for step in graph.steps if _convolves(step.layer) and step is not members]
        self.scalings = {step: _scaling(step) for step in graph.steps if step.scales_columns}
        held = each_once(variable for step in graph.steps for variable in getattr(step.layer, "variables", ()))
        self.variables = [*held, *self.scalings.values()]

    @property
    def layers(self) -> list[Any]:
        return all_layers(*(step.layer for step in self.graph.steps))

    @property
    def convolves(self) -> bool:
        return bool(self.convolutions)

    def _pass(self, inputs: Sequence[Tensor], training: bool) -> Passed:
        values = self._values(inputs, training)
        logits = values[self.logits.outputs[0]] if self.logits else None
        members = self.mean_of_members.input_shape[0] if training and self.mean_of_members else 1
        outputs = [in_float32(values[number]) for number in self.graph.outputs]
        return Passed(outputs if self.graph.more_outputs else outputs[0], logits, [], members)

    def _values(self, inputs: Sequence[Tensor], training: bool) -> dict[int, Tensor]:
        return self.graph.run(inputs, lambda step, values: self._call_layer(step, values, step.trains(training)))

    def _call_layer(self, step: Step, values: list[Tensor], training: bool) -> Tensor:
        if training and step is self.mean_of_members:  # From here on, each member's answer is a row of its own.
            return keras.ops.reshape(values[0], (-1, step.output_shape[0]))
        if step in self.scalings:
            return keras.ops.cast(values[0], "float32") * self.scalings[step][0] + self.scalings[step][1]
        if "training" in inspect.signature(type(step.layer).call).parameters:
            return step.call(step.layer, values, training=training)
        return step.call(step.layer, values)


class ModelForward(Forward):
    """Calls the model as it is, for layers of the user's own, whose workings we cannot know."""

    def __init__(self, model: keras.Model) -> None:
        self.model, self.variables = model, model.variables

    @property
    def layers(self) -> list[Any]:
        return all_layers(self.model)

    def _pass(self, inputs: Sequence[Tensor], training: bool) -> Passed:
        mode = {"training": training} if self.model._call_has_training_arg else {}
        output = self.model(inputs[0] if len(inputs) == 1 else list(inputs), **mode)
        return Passed(output, None, [loss for layer in self.layers for loss in layer._get_own_losses()])
