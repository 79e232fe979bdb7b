"""Choosing a model's forward pass."""

from zoo._utils.libraries import keras
from zoo.engine.cpu.forward import RewrittenForward
from zoo.engine.cpu.switch import rewrites_are_on
from zoo.engine.forward import Forward, GraphForward, ModelForward
from zoo.surgery.graph import Graph, graph_of, is_functional, is_stock, leaf_layers


def graph_forward(graph: Graph, half: bool = False) -> GraphForward:
    """With `half`, convolutions and transformers compute in bfloat16."""
    return RewrittenForward(graph, half) if rewrites_are_on() else GraphForward(graph)


def forward_of(model: keras.Model, half: bool = False) -> Forward:
    masking = keras.layers.Embedding | keras.layers.Masking
    is_known = is_functional(model) and all(
        is_stock(layer) and layer.activity_regularizer is None and not isinstance(layer, masking)
        for layer in leaf_layers(model)
    )
    return graph_forward(graph_of(model), half) if is_known else ModelForward(model)
