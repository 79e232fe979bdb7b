from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from zoo._utils.libraries import keras
from zoo.config.options import InnerModel
from zoo.config.recipe import Recipe
from zoo.config.registry import register_model
from zoo.config.section import Count, Counts
from zoo.data.examples import Dataset
from zoo.data.spec import DataSpec
from zoo.errors import ZooError
from zoo.models import choosing
from zoo.models.building import build_model
from zoo.models.centring import centre_features
from zoo.models.hooks import Hooks
from zoo.models.loading import load
from zoo.models.parts import dense_blocks, head
from zoo.models.style import Style
from zoo.models.whitening import whitening
from zoo.surgery.copying import Copier
from zoo.surgery.graph import Graph, graph_of
from zoo.surgery.layer_names import CENTRE, EMBEDDING, FEATURES, INPUTS, LOGITS, PROJECTION, Tensor
from zoo.surgery.towers import copy_of_tower
from zoo.tasks import task_named

_TRAINED_EMBEDDING = 128
_FIRST_JOIN_BLOCK = 100  # Past any tower's blocks.


def _tower_graph(table: dict[str, Any], spec: DataSpec) -> Graph:
    graph = graph_of(build_model(table, replace(spec, outputs=2, task="multiclass")))
    features = graph.last_named(FEATURES)
    dense = [step for step in graph.steps if isinstance(step.layer, keras.layers.Dense)]
    return graph.up_to(features.outputs[0] if features else dense[-1].inputs[0] if dense else graph.output)


class _Choices(Hooks):
    def settle(self, recipe: Recipe, dataset: Dataset) -> tuple[Recipe, list[str]]:
        """A backbone is chosen as for classes. A list of pairs has none to choose by, so there a ResNet is trained."""
        table, notes = dict(recipe.model), list[str]()
        if table.get("tower", {}).get("source") == "auto":
            if dataset.singles and table["shared"] and table["join"] == "cosine":
                singles = replace(dataset.singles, spec=replace(dataset.spec, task="multiclass", outputs=2))
                table["tower"], recipe, notes = choosing.settle(table["tower"], recipe, singles)
            else:
                table["tower"] = table["tower"] | {"source": choosing.QUICK_TO_TRAIN, "blocks": 4, "least_side": 1}
        if table.get("embedding") == "auto":
            table["embedding"] = "whitened" if recipe.plan == choosing.FROZEN else _TRAINED_EMBEDDING
        return recipe.model_copy(update={"model": table}), notes

    def adapt(self, model: keras.Model, recipe: Recipe, dataset: Dataset) -> None:
        if dataset.singles and graph_of(model).last_named(f"tower_{CENTRE}"):
            centre_features(model, recipe.model["tower"], recipe, dataset.singles, prefix="tower_")


@register_model("two_tower", task="pairs", hooks=_Choices())
def two_tower(
    spec: DataSpec,
    *,
    tower: InnerModel | None = None,
    shared: bool = True,
    join: Literal["cosine", "distance", "concatenate"] = "cosine",
    embedding: Count | Literal["whitened", "auto"] | None = None,
    hidden: Counts = (10,),
    style: Style = Style(),
) -> keras.Model:
    """Two towers that say whether two inputs are of the same class.

    `tower` is any builder or pretrained model, without its head. `embedding` adds a linear layer of that width
    to it, or with "whitened" two that play down how pictures of one class differ. "auto" is that for a frozen
    backbone, and otherwise 128. `hidden` and the style are for the dense layers after a concatenation.
    """
    if embedding == "whitened" and not shared:
        raise ZooError('model.embedding = "whitened" is for shared towers.')
    layers = keras.layers
    inputs = [keras.Input(spec.input_shape, name=name) for name in INPUTS]
    towers = []
    for side in ("tower",) if shared else ("left", "right"):
        graph = _tower_graph(tower or {"builder": "mlp"}, spec)
        if embedding == "whitened":
            top = [whitening(graph.steps[-1].output_shape[0])]
        else:
            width = _TRAINED_EMBEDDING if embedding == "auto" else embedding
            top = [layers.Dense(width, use_bias=False, name=f"{side}_{PROJECTION}")] if width else []
        top.append((layers.UnitNormalization if join == "cosine" else layers.Identity)(name=f"{side}_{EMBEDDING}"))
        copier = Copier(lambda step, side=side: f"{side}_{step.layer.name}")  # type: ignore[misc]
        towers.append((graph, copier, top))
    ends = []
    for x, (graph, copier, top) in zip(inputs, (towers[0], towers[-1]), strict=True):
        x = copier.lay(graph, [x])[graph.output]
        for layer in top:
            x = layer(x)
        ends.append(x)
    spec = replace(spec, outputs=1, task="pairs")
    if join == "concatenate":
        x = dense_blocks(layers.Concatenate(name="join")(ends), style, hidden, _FIRST_JOIN_BLOCK)
        return keras.Model(inputs, head(x, spec, style))
    if join == "distance":
        ends = [layers.Subtract(name="difference")(ends)] * 2
    return keras.Model(inputs, _threshold(layers.Dot(1, name=FEATURES)(ends), spec, join))


def _threshold(measure: Tensor, spec: DataSpec, join: str) -> Tensor:
    """From a cosine or a squared distance to a probability, starting from a sensible scale."""
    scale, offset = (10.0, -5.0) if join == "cosine" else (-0.1, 1.0)
    constant = keras.initializers.Constant
    layer = keras.layers.Dense(1, kernel_initializer=constant(scale), bias_initializer=constant(offset), name=LOGITS)
    return task_named(spec.task).output(layer(measure), spec)


def tower(model: keras.Model | str | Path, side: str = "left") -> keras.Model:
    """A copy of one tower of a pair model, as a model from one input to its embedding.

    embedder = zoo.tower("mnist_siamese")
    """
    return copy_of_tower(model if isinstance(model, keras.Model) else load(model), side)
