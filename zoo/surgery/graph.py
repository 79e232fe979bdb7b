"""A Functional model as a flat list of steps. This is the only module that reads Keras's private graph."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo._utils.libraries import keras


@dataclass(frozen=True, eq=False)
class Step:
    """One call of a layer. Values are numbered: it reads `inputs` and makes `outputs`."""

    layer: Any
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    node: Any
    training: bool | None = None
    """The mode that the model's author has fixed for it, in a literal graph."""

    def call(self, function: Callable[..., Any], values: Sequence[Any], **overrides: Any) -> Any:
        """Call `function` with the arguments that the layer got, but with `values` for its tensors."""
        tensors = {id(tensor): value for tensor, value in zip(self.node.input_tensors, values, strict=True)}
        arguments, keywords = self.node.arguments.fill_in(tensors)
        keywords = {key: value for key, value in keywords.items() if key != "training"}
        return function(*arguments, **keywords, **overrides)

    def trains(self, training: bool) -> bool:
        """Its mode in a pass that has this one."""
        return training if self.training is None else self.training

    @property
    def input_shape(self) -> tuple[int, ...]:
        return tuple(self.node.input_tensors[0].shape[1:])

    @property
    def output_shape(self) -> tuple[int, ...]:
        return tuple(self.node.outputs[0].shape[1:])

    @property
    def scales_columns(self) -> bool:
        is_rescaling = type(self.layer) is keras.layers.Rescaling
        return is_rescaling and len(self.output_shape) == 1 and np.ndim(self.layer.offset) == 1

    @property
    def weights(self) -> list[Any]:
        return list(getattr(self.layer, "weights", []))


@dataclass(frozen=True)
class Graph:
    steps: tuple[Step, ...]
    inputs: tuple[int, ...]
    output: int
    more_outputs: tuple[int, ...] = ()
    is_literal: bool = False
    """It is run just as Keras would run its model: no layer's name means anything, and `training=` arguments count."""

    @property
    def outputs(self) -> tuple[int, ...]:
        return self.output, *self.more_outputs

    def run(self, inputs: Sequence[Any], apply: Callable[[Step, list[Any]], Any]) -> dict[int, Any]:
        """Every value, where `apply(step, its inputs)` stands for each step."""
        values = dict(zip(self.inputs, inputs, strict=True))
        for step in self.steps:
            results = apply(step, [values[number] for number in step.inputs])
            values.update(zip(step.outputs, keras.tree.flatten(results), strict=True))
        return values

    def cuts(self) -> list[int]:
        """Each n for which the steps from n on need only the output of step n - 1."""
        last_read = {number: index for index, step in enumerate(self.steps) for number in step.inputs}
        needed_until = max(last_read.get(number, 0) for number in self.inputs)
        cuts = []
        for index, step in enumerate(self.steps):
            if needed_until <= index and len(step.outputs) == 1:
                cuts.append(index + 1)
            needed_until = max(needed_until, *(last_read.get(number, 0) for number in step.outputs))
        return cuts

    def split(self, cut: int) -> tuple[Graph, Graph]:
        between = self.steps[cut - 1].outputs[0]
        return Graph(self.steps[:cut], self.inputs, between), Graph(self.steps[cut:], (between,), self.output)

    def up_to(self, value: int) -> Graph:
        """The part of the graph that computes one value."""
        needed, steps = {value}, []
        for step in reversed(self.steps):
            if needed.intersection(step.outputs):
                needed.update(step.inputs)
                steps.append(step)
        return Graph(tuple(reversed(steps)), tuple(number for number in self.inputs if number in needed), value)

    def after(self, values: set[int]) -> list[Step]:
        """The steps that depend on any of these values."""
        reached, steps = set(values), []
        for step in self.steps:
            if reached.intersection(step.inputs):
                reached.update(step.outputs)
                steps.append(step)
        return steps

    def only_reader(self, step: Step) -> Step | None:
        """The step that reads this step's output, if it is the only one."""
        readers = [other for other in self.steps if step.outputs[0] in other.inputs]
        return readers[0] if len(readers) == 1 and step.outputs[0] not in self.outputs else None

    def last_named(self, name: str) -> Step | None:
        return next((step for step in reversed(self.steps) if step.layer.name == name), None)


def functional_of(layer: Any) -> Any:
    """The graph behind a Functional or a built Sequential model, unless a subclass has a `call` of its own."""
    inner = getattr(layer, "_functional", None) or layer
    is_graph = isinstance(layer, keras.Model) and hasattr(inner, "_nodes_by_depth")
    return inner if is_graph and layer.call.__module__.startswith("keras.") else None


def is_functional(model: keras.Model) -> bool:
    """Whether the model is a graph of layers with one output, as built Sequential models are too."""
    return functional_of(model) is not None and len(model.outputs) == 1


def graph_of(model: keras.Model, literal: bool = False) -> Graph:
    """The model's steps in running order, with nested models opened up."""
    numbers = itertools.count()
    steps: list[Step] = []
    training = None

    def add(function: Any, inputs: tuple[int, ...]) -> tuple[int, ...]:
        nonlocal training
        known = {id(tensor): number for tensor, number in zip(function.inputs, inputs, strict=True)}
        for depth in sorted(function._nodes_by_depth, reverse=True):
            for node in function._nodes_by_depth[depth]:
                if node.is_input or not node.input_tensors:
                    continue
                read = tuple(known[id(tensor)] for tensor in node.input_tensors)
                if literal and "training" in node.arguments.kwargs:  # In Keras it holds for all later layers too.
                    training = bool(node.arguments.kwargs["training"])
                if inner := functional_of(node.operation):
                    made = add(inner, read)
                else:
                    made = tuple(next(numbers) for _ in node.outputs)
                    steps.append(Step(node.operation, read, made, node, training))
                known |= {id(tensor): number for tensor, number in zip(node.outputs, made, strict=True)}
        return tuple(known[id(tensor)] for tensor in function.outputs)

    inputs = tuple(next(numbers) for _ in model.inputs)
    output, *more = add(functional_of(model), inputs)
    return Graph(tuple(steps), inputs, output, tuple(more), literal)


def leaf_layers(model: keras.Model) -> list[Any]:
    """Every layer that is not itself a model, each once."""
    leaves: list[Any] = []
    for layer in model.layers:
        leaves += leaf_layers(layer) if isinstance(layer, keras.Model) else [layer]
    return each_once(leaves)


def is_stock(layer: Any) -> bool:
    return type(layer).__module__.startswith("keras.")


def all_layers(*operations: Any) -> list[Any]:
    """The layers among these, and every layer inside them, each once."""
    inner = (each._flatten_layers() for each in operations if isinstance(each, keras.Layer))
    return each_once(itertools.chain.from_iterable(inner))


def each_once(things: Iterable[Any]) -> list[Any]:
    return list({id(thing): thing for thing in things}.values())
