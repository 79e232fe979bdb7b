"""Copying part of one model into another, layer by layer, with its weights."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from zoo._utils.libraries import keras
from zoo.surgery.graph import Graph, Step


def _built_from_zeros(layer: Any, build: Callable[[], Any]) -> Any:
    """Drawing random weights, only to replace them, would take half of a large copy's time."""
    if not hasattr(layer, "kernel_initializer"):
        return build()
    own, layer.kernel_initializer = layer.kernel_initializer, keras.initializers.Zeros()
    result = build()
    layer.kernel_initializer = own
    return result


class Copier:
    """Each layer is copied once, so a graph that is laid down twice shares its weights between the two."""

    def __init__(self, rename: Callable[[Step], str]) -> None:
        self.rename = rename
        self.copies: dict[int, Any] = {}
        self._names: set[str] = set()

    def lay(self, graph: Graph, inputs: Sequence[Any]) -> dict[int, Any]:
        """The copy's tensors, by the graph's value numbers."""
        return graph.run(inputs, self._apply)

    def _apply(self, step: Step, values: list[Any]) -> Any:
        original = step.layer
        if id(original) in self.copies or not isinstance(original, keras.layers.Layer):
            return step.call(self.copies.get(id(original), original), values)
        name = re.sub(r"\W", "_", self.rename(step))
        while name in self._names:
            name += "_again"
        self._names.add(name)
        copy = self.copies[id(original)] = type(original).from_config(original.get_config() | {"name": name})
        result = _built_from_zeros(copy, lambda: step.call(copy, values))
        copy.set_weights(original.get_weights())
        if isinstance(copy, keras.layers.Normalization):
            copy.finalize_state()
        return result
