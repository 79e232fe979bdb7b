"""Choosing a model's forward pass."""

from typing import Any

from zoo._utils.libraries import keras
from zoo.engine.cpu.forward import RewrittenForward
from zoo.engine.cpu.switch import rewrites_are_on
from zoo.engine.forward import Forward, GraphForward, ModelForward
from zoo.surgery.graph import Graph, all_layers, functional_of, graph_of, is_stock


def graph_forward(graph: Graph, half: bool = False) -> GraphForward:
    """With `half`, convolutions and transformers compute in bfloat16."""
    return RewrittenForward(graph, half) if rewrites_are_on() else GraphForward(graph)


def is_plain_layer(layer: Any) -> bool:
    """A stock layer in float32 that makes no mask and adds no loss, so that nothing passes between it and others."""
    makes_mask = isinstance(layer, keras.layers.Masking) or getattr(layer, "mask_zero", False)
    is_stock_call = is_stock(layer) or functional_of(layer) is not None
    return is_stock_call and layer.dtype_policy.name == "float32" and not (makes_mask or layer.activity_regularizer)


def forward_of(model: keras.Model, half: bool = False, literal: bool = False) -> Forward:
    is_plain = functional_of(model) is not None and all(
        is_plain_layer(layer) or isinstance(layer, keras.layers.InputLayer) for layer in all_layers(model)
    )
    return graph_forward(graph_of(model, literal), half) if is_plain else ModelForward(model)
