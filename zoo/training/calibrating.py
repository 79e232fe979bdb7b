"""Temperature scaling (Guo et al., 2017): one factor on the logits, folded into the layers that make them."""

import numpy as np

from zoo._utils.libraries import keras
from zoo.data.examples import Examples
from zoo.engine.evaluation import Evaluator
from zoo.engine.passes import graph_forward
from zoo.surgery.graph import Graph, graph_of
from zoo.surgery.layer_names import LOGITS
from zoo.tasks.base import Task

_FACTORS = 2 ** np.arange(-6, 3, 0.0625)
_DOUBT = 4.0
"""Each unit of the squared log of the factor must gain this much log-likelihood. A few examples then move it little."""
_MOST_EXAMPLES = 20_000


def _scalers(graph: Graph, value: int) -> list[keras.Layer] | None:
    """The layers that together scale a value, if it is a sum or a mean of linear ones."""
    layers, step = keras.layers, next((step for step in graph.steps if value in step.outputs), None)
    if step and isinstance(step.layer, layers.Add | layers.GlobalAveragePooling1D):
        found = [_scalers(graph, number) for number in step.inputs]
        return None if None in found else [layer for each in found for layer in each or ()]
    if not step or not isinstance(step.layer, layers.Dense | layers.EinsumDense | layers.Rescaling):
        return None
    return [step.layer] if getattr(step.layer, "activation", None) in (None, keras.activations.linear) else None


def calibrate(model: keras.Model, validation: Examples, task: Task, values: np.ndarray | None = None) -> float:
    """Returns the factor. `values` stand in for the model's own logits on the validation examples."""
    graph = graph_of(model)
    logits = graph.last_named(LOGITS)
    if not (task.sums_logits and len(validation) and logits and (scalers := _scalers(graph, logits.outputs[0]))):
        return 1.0
    examples = validation.thinned(_MOST_EXAMPLES) if values is None else validation
    if values is None:
        values = Evaluator(graph_forward(graph.up_to(logits.outputs[0]))).outputs(examples).astype(np.float64)
    losses = np.array([task.loss(examples, task.unlinked(factor * values)) for factor in _FACTORS])
    factor = float(_FACTORS[np.argmin(len(examples) * losses + _DOUBT * np.log(_FACTORS) ** 2)])
    for layer in scalers:
        if isinstance(layer, keras.layers.Rescaling):
            layer.scale, layer.offset = layer.scale * factor, layer.offset * factor
        else:
            layer.set_weights([factor * weight for weight in layer.get_weights()])
    return factor
