"""Telling that two models compute the same thing from their variables, so that one's compiled code serves both.

Seeds, folds and trials mostly repeat a model, and tracing it again would take longer than a short fit.
"""

import inspect
import json
import re
from typing import Any

import numpy as np

from zoo.backend import keras
from zoo.graph import Graph, Step

_MOST_WEIGHTS = 2_000_000  # Kept code keeps its first variables alive.
_FOREIGN_OBJECT = re.compile(r'"module": (?!"keras[."])')


def scales_columns(step: Step) -> bool:
    """Such a scaling is learned from a fold's rows, so the forward pass holds it in variables."""
    layer = step.layer
    return type(layer) is keras.layers.Rescaling and len(step.output_shape) == 1 and np.ndim(layer.offset) == 1


def _rules(step: Step) -> list[Any]:
    """These can be set on a weight after its layer is made, and so be missing from the layer's config."""
    return [rule for weight in step.weights for rule in (weight.regularizer, weight.constraint)]


def _has_foreign_code(step: Step) -> bool:
    """Keras would describe a user's own `gelu` as its own."""
    code = [*filter(inspect.isfunction, vars(step.layer).values()), *filter(None, _rules(step))]
    return not all(str(getattr(each, "__module__", "")).startswith("keras.") for each in code)


def graph_likeness(graph: Graph) -> str | None:
    """None for a large model, or one that holds an array or a user's code, which a description cannot stand for."""
    layers, described = [step.layer for step in graph.steps], []
    weights = sum(np.prod(weight.shape) for step in graph.steps for weight in step.weights)
    if weights > _MOST_WEIGHTS or any(map(_has_foreign_code, graph.steps)):
        return None
    for step in graph.steps:
        config, rules = map(keras.saving.serialize_keras_object, (step.layer, _rules(step)))
        if scales_columns(step):
            config["config"] |= {"scale": None, "offset": None}
        arguments = step.call(lambda *given, **named: [given, named], [{"value": number} for number in step.inputs])
        described.append([config, rules, layers.index(step.layer), arguments, step.input_shape, step.outputs])
    try:
        text = json.dumps([graph.inputs, graph.output, described])
    except TypeError:
        return None
    return None if _FOREIGN_OBJECT.search(text) else text


def plain_attributes(thing: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(thing).items() if isinstance(value, int | float | str | None)}
