from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from zoo.artifacts.opening import load
from zoo.backend import keras
from zoo.building import build_model
from zoo.errors import ZooError
from zoo.graph import Graph, graph_of
from zoo.models.copying import Copier
from zoo.models.parts import Tensor, dense_blocks, head, output_from_logits
from zoo.models.style import Style
from zoo.recipe.options import InnerModel
from zoo.recipe.section import Count, Counts
from zoo.registry import register_model
from zoo.spec import DataSpec

_FIRST_JOIN_BLOCK = 100  # Past any tower's blocks.


def _tower_graph(table: dict[str, Any], spec: DataSpec) -> Graph:
    graph = graph_of(build_model(table, replace(spec, outputs=2, task="multiclass")))
    features = graph.last_named("features")
    dense = [step for step in graph.steps if isinstance(step.layer, keras.layers.Dense)]
    return graph.up_to(features.outputs[0] if features else dense[-1].inputs[0] if dense else graph.output)


@register_model("two_tower")
def two_tower(
    spec: DataSpec,
    *,
    tower: InnerModel | None = None,
    shared: bool = True,
    join: Literal["cosine", "distance", "concatenate"] = "cosine",
    embedding: Count | None = None,
    hidden: Counts = (10,),
    style: Style = Style(),
) -> keras.Model:
    """Two towers that say whether two inputs are of the same class.

    `tower` is any builder or pretrained model, without its head. `embedding` adds a linear layer of that width
    to it. `hidden` and the style are for the dense layers after a concatenation.
    """
    layers = keras.layers
    inputs = [keras.Input(spec.input_shape, name=name) for name in ("input", "other")]
    towers = []
    for side in ("tower",) if shared else ("left", "right"):
        top = [layers.Dense(embedding, use_bias=False, name=f"{side}_projection")] if embedding else []
        top.append((layers.UnitNormalization if join == "cosine" else layers.Identity)(name=f"{side}_embedding"))
        copier = Copier(lambda step, side=side: f"{side}_{step.layer.name}")  # type: ignore[misc]
        towers.append((_tower_graph(tower or {"builder": "mlp"}, spec), copier, top))
    ends = []
    for x, (graph, copier, top) in zip(inputs, (towers[0], towers[-1]), strict=True):
        x = copier.lay(graph, [x])[graph.output]
        for layer in top:
            x = layer(x)
        ends.append(x)
    spec = replace(spec, outputs=1, task="binary")
    if join == "concatenate":
        x = dense_blocks(layers.Concatenate(name="join")(ends), style, hidden, _FIRST_JOIN_BLOCK)
        return keras.Model(inputs, head(x, spec, style))
    if join == "distance":
        ends = [layers.Subtract(name="difference")(ends)] * 2
    return keras.Model(inputs, _threshold(layers.Dot(1, name="features")(ends), spec, join))


def _threshold(measure: Tensor, spec: DataSpec, join: str) -> Tensor:
    """From a cosine or a squared distance to a probability, starting from a sensible scale."""
    scale, offset = (10.0, -5.0) if join == "cosine" else (-0.1, 1.0)
    constant = keras.initializers.Constant
    layer = keras.layers.Dense(1, kernel_initializer=constant(scale), bias_initializer=constant(offset), name="logits")
    return output_from_logits(layer(measure), spec)


def tower_part(model: keras.Model, side: str) -> Graph:
    """The part of a pair model that makes one input's embedding."""
    if side not in ("left", "right"):
        raise ZooError(f'a tower is "left" or "right", not "{side}".')
    graph = graph_of(model)
    parts = [graph.up_to(step.outputs[0]) for step in graph.steps if step.layer.name.endswith("_embedding")]
    if len(graph.inputs) != 2 or len(parts) != 2:
        raise ZooError(f"{model.name} is not a two-tower model.")
    return next(part for part in parts if part.inputs == (graph.inputs[side == "right"],))


def tower(model: keras.Model | str | Path, side: str = "left") -> keras.Model:
    """A copy of one tower of a pair model, as a model from one input to its embedding.

    embedder = zoo.tower("mnist_siamese")
    """
    model = model if isinstance(model, keras.Model) else load(model)
    part = tower_part(model, side)
    renamed = {"features": "trunk"}
    inputs = keras.Input(model.inputs[0].shape[1:], name="input")
    copier = Copier(lambda step: renamed.get(name := step.layer.name.partition("_")[2], name))
    features = keras.layers.Identity(name="features")(copier.lay(part, [inputs])[part.output])
    return keras.Model(inputs, features, name="tower")
