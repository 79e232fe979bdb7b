"""The model that every format is written from."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from zoo.backend import keras, tf
from zoo.graph import graph_of, is_stock, leaf_layers
from zoo.runs.card import Card, Input

_TRAVELS = {"name", "task", "classes", "targets", "positive", "threshold", "input", "similarity"}
Inputs = list[np.ndarray]


@dataclass
class Master:
    """The model that exports are made from, and inputs to try them on."""

    model: keras.Model
    card: Card
    sample: Inputs

    @property
    def description(self) -> str:
        """What travels inside each file: the class names, and how an input is prepared."""
        return json.dumps(self.card.model_dump(mode="json", include=_TRAVELS))

    @cached_property
    def expected(self) -> np.ndarray:
        return call(self.model, self.sample)

    @cached_property
    def signature(self) -> list[Any]:
        names = ["input", "other"][: len(self.sample)]
        return [tf.TensorSpec([None, *self.card.input.shape], tf.float32, name) for name in names]

    @cached_property
    def without_randomness(self) -> keras.Model:
        """`Random*` layers do nothing at inference, but still draw numbers, which cannot be exported."""

        def is_idle(layer: Any) -> bool:
            is_random = is_stock(layer) and type(layer).__name__.startswith(("Random", "Rand"))
            return is_random and not isinstance(layer, keras.layers.RandomCrop)

        if not any(map(is_idle, leaf_layers(self.model))):
            return self.model
        graph = graph_of(self.model)
        inputs = [keras.Input(self.card.input.shape) for _ in graph.inputs]
        values = graph.run(
            inputs, lambda step, values: values[0] if is_idle(step.layer) else step.call(step.layer, values)
        )
        return keras.Model(inputs if len(inputs) > 1 else inputs[0], values[graph.output])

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


def random_inputs(described: Input) -> Inputs:
    """Something to compare an export with its master on, when there is no real data."""
    rng = np.random.default_rng(0)
    return [np.float32(rng.random((8, *described.shape)) * (described.white or 1)) for _ in range(1 + described.pair)]  # type: ignore[misc]


def call(model: keras.Model, inputs: Inputs) -> np.ndarray:
    return np.asarray(model(inputs[0] if len(inputs) == 1 else inputs, training=False))
