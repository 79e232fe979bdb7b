"""The model that every format is written from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from zoo._utils.libraries import keras, tf
from zoo.surgery.graph import Step, graph_of, is_stock
from zoo.surgery.layer_names import INPUTS

_MERGES = ("Add", "Subtract", "Multiply", "Maximum", "Minimum")
type Inputs = list[np.ndarray]


@dataclass
class Master:
    """The model that exports are made from, and inputs to try them on."""

    model: keras.Model
    sample: Inputs
    description: dict[str, Any]
    """What travels inside each file: the class names, and how an input is prepared."""

    @cached_property
    def expected(self) -> np.ndarray:
        starts = range(0, len(self.sample[0]), 32)
        return np.concatenate([call(self.model, [x[start : start + 32] for x in self.sample]) for start in starts])

    @cached_property
    def signature(self) -> list[Any]:
        names = INPUTS[: len(self.sample)]
        return [tf.TensorSpec([None, *self.sample[0].shape[1:]], tf.float32, name) for name in names]

    @cached_property
    def without_randomness(self) -> keras.Model:
        """`Random*` layers do nothing at inference, but still draw numbers, which cannot be exported."""

        def is_idle(layer: Any) -> bool:
            is_random = is_stock(layer) and type(layer).__name__.startswith(("Random", "Rand"))
            return is_random and not isinstance(layer, keras.layers.RandomCrop)

        return self._with_stand_ins(lambda step: (lambda values: values[0]) if is_idle(step.layer) else None)

    @property
    def with_layers_for_arithmetic(self) -> keras.Model:
        """`x + y` in a builder is an operation and not a layer, and an `.h5` file can hold only layers."""

        def as_layer(step: Step) -> Any:
            name, ranks = type(step.layer).__name__, [len(each.shape) for each in step.node.input_tensors]
            is_merge = name in _MERGES and not isinstance(step.layer, keras.Layer) and ranks == ranks[:1] * 2
            return getattr(keras.layers, name)(name=f"{step.layer.name}_layer") if is_merge else None

        return self._with_stand_ins(as_layer)

    def _with_stand_ins(self, stand_in: Callable[[Step], Any]) -> keras.Model:
        """The model on the same layers, but for the steps that get a function of their inputs instead."""
        graph = graph_of(self.model)
        others = {step: other for step in graph.steps if (other := stand_in(step))}
        if not others:
            return self.model
        inputs = [keras.Input(self.sample[0].shape[1:], name=name) for name in INPUTS[: len(graph.inputs)]]
        values = graph.run(inputs, lambda step, x: others[step](x) if step in others else step.call(step.layer, x))
        return keras.Model(inputs if len(inputs) > 1 else inputs[0], values[graph.output], name=self.model.name)

    @cached_property
    def function(self) -> Any:
        """The model in inference mode. `model.export` would leave `Random*` layers switched on."""
        model = self.without_randomness

        def serve(*inputs: Any) -> Any:
            return model(inputs[0] if len(inputs) == 1 else list(inputs), training=False)

        return tf.function(serve, input_signature=self.signature, autograph=False)


def frozen(function: Any) -> Any:
    """With its variables as constants. Otherwise those of a `Normalization` layer would become inputs."""
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    return convert_variables_to_constants_v2(function.get_concrete_function())


def random_inputs(shape: tuple[int, ...], white: float | None, count: int = 1) -> Inputs:
    """Something to compare an export with its master on, when there is no real data."""
    return list(np.random.default_rng(0).random((count, 8, *shape), np.float32) * np.float32(white or 1))


def call(model: keras.Model, inputs: Inputs) -> np.ndarray:
    """On the CPU. A GPU's float32 products keep only ten bits, which is too few to check a file against."""
    with keras.device("cpu"):
        return np.asarray(model(inputs[0] if len(inputs) == 1 else inputs, training=False))
