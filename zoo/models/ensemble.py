from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from zoo.artifacts.opening import load
from zoo.backend import keras
from zoo.building import build_model
from zoo.errors import ZooError
from zoo.graph import graph_of
from zoo.models.copying import Copier
from zoo.models.parts import output_from_logits
from zoo.recipe.data import Names
from zoo.recipe.options import InnerModel
from zoo.registry import register_model
from zoo.spec import DataSpec


@register_model("ensemble")
def ensemble(
    spec: DataSpec,
    *,
    members: Annotated[int, Field(ge=2, le=100)] = 3,
    member: InnerModel | None = None,
    runs: Names = (),
    combine: Literal["logits", "probabilities"] = "logits",
) -> keras.Model:
    """Several models as one, by summed logits or mean probabilities. A regression always takes the mean.

    The members are finished `runs`, or `members` models like `member`. In a recipe, `recipe = NAME` stands for
    that recipe's model as the member, and its data and training settings.
    """
    models = [load(run) for run in runs] or [build_model(member or {"builder": "mlp"}, spec) for _ in range(members)]
    return combined(models, spec, combine)


def combined(models: Sequence[keras.Model], spec: DataSpec, combine: str) -> keras.Model:
    inputs = [keras.Input(spec.input_shape, name=name) for name in ("input", "other")[: len(models[0].inputs)]]
    by_logits = combine == "logits" and spec.task != "regression"
    parts = []
    for number, model in enumerate(models, 1):
        graph = graph_of(model)
        if by_logits:
            if not (logits := graph.last_named("logits")):
                raise ZooError(f'member {number} has no layer named "logits". Set model.combine = "probabilities".')
            graph = graph.up_to(logits.outputs[0])
        copier = Copier(lambda step, number=number: f"member{number}_{step.layer.name}")  # type: ignore[misc]
        parts.append(copier.lay(graph, inputs)[graph.output])
    if by_logits:
        output = output_from_logits(keras.layers.Add(name="logits")(parts), spec)
    else:
        output = keras.layers.Average(name="output")(parts)
    return keras.Model(inputs if len(inputs) > 1 else inputs[0], output, name="ensemble")
