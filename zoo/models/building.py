"""Calling a builder."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo._utils.libraries import keras, stock_settings
from zoo.config.options import builder_arguments, inner_table
from zoo.config.registry import builders
from zoo.data.spec import DataSpec
from zoo.errors import ZooError
from zoo.models.published.catalogue import listed
from zoo.surgery.graph import is_functional
from zoo.tasks import task_for_head, task_named


@stock_settings()
def build_model(table: dict[str, Any], spec: DataSpec) -> keras.Model:
    """The model that a `[model]` table describes."""
    name = table["builder"]
    model = builders()[name].function(spec, **builder_arguments(table))
    if not isinstance(model, keras.Model) or not is_functional(model):
        raise ZooError(f'the builder "{name}" must return a Functional or Sequential keras.Model with one output.')
    if model.name.startswith(("functional", "sequential")):
        model.name = name
    return model


def build(
    name: str, input_shape: Sequence[int], outputs: int, *, task: str | None = None, **options: Any
) -> keras.Model:
    """An untrained, uncompiled model. Images are taken as 0-255, and one output is a sigmoid.

    model = zoo.build("deep_cnn", input_shape=(28, 28, 1), outputs=10, dropout=0.25)
    """
    shape = tuple(int(side) for side in np.atleast_1d(input_shape))
    if not shape or min(*shape, outputs) < 1:
        raise ZooError(f"input_shape and outputs must be positive, but are {shape} and {outputs}.")
    kind = task_named(task) if task else task_for_head("softmax", outputs)
    spec = DataSpec(shape, outputs, kind.name, 1 / 255 if len(shape) > 1 else 1.0)
    table = inner_table(name) if listed(name) else {"builder": name}
    return build_model(table | options, spec)
