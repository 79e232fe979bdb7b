"""The towers of a model with two inputs."""

from zoo._utils.libraries import keras, stock_settings
from zoo.errors import ZooError
from zoo.surgery.copying import Copier
from zoo.surgery.graph import Graph, graph_of
from zoo.surgery.layer_names import EMBEDDING, FEATURES, INPUTS


def tower_parts(model: keras.Model) -> dict[str, Graph]:
    """The part of the model that makes each input's embedding, by its side. Empty if it has no two towers."""
    graph = graph_of(model)
    parts = [graph.up_to(step.outputs[0]) for step in graph.steps if step.layer.name.endswith(f"_{EMBEDDING}")]
    if len(graph.inputs) != 2 or len(parts) != 2:
        return {}
    return {"left" if part.inputs == graph.inputs[:1] else "right": part for part in parts}


def tower_part(model: keras.Model, side: str) -> Graph:
    if not (parts := tower_parts(model)):
        raise ZooError(f"{model.name} is not a model of two towers.")
    if side not in parts:
        raise ZooError(f'a tower is "left" or "right", not "{side}".')
    return parts[side]


@stock_settings()
def copy_of_tower(model: keras.Model, side: str) -> keras.Model:
    part, renamed = tower_part(model, side), {FEATURES: "trunk"}
    inputs = keras.Input(model.inputs[0].shape[1:], name=INPUTS[0])
    copier = Copier(lambda step: renamed.get(name := step.layer.name.partition("_")[2], name))
    features = keras.layers.Identity(name=FEATURES)(copier.lay(part, [inputs])[part.output])
    return keras.Model(inputs, features, name="tower")


def with_one_input(model: keras.Model, side: str = "left") -> keras.Model:
    """The model itself or, if it has several inputs, a copy of one tower."""
    return model if len(model.inputs) == 1 else copy_of_tower(model, side)
