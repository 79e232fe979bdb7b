"""A model on a frozen backbone, cut in two: the backbone's features come from the store, and only the rest is run."""

from dataclasses import dataclass, replace

import numpy as np

from zoo.data.examples import Examples
from zoo.engine.evaluation import Evaluator
from zoo.engine.feature_cache import varies
from zoo.engine.feature_store import stored_features
from zoo.engine.passes import graph_forward
from zoo.surgery.graph import Graph
from zoo.surgery.layer_names import CENTRE

MOST_FEATURE_VALUES = 60_000_000
"""So many are held in memory at once."""


@dataclass(frozen=True)
class Frozen:
    backbone: Graph
    rest: Graph
    """It begins with the centring layer, and has an input for each tower."""

    def holds(self, count: int) -> bool:
        return count * self.rest.steps[0].input_shape[0] <= MOST_FEATURE_VALUES

    def features(self, examples: Examples, half: bool) -> Examples:
        """The same examples as `rest` takes them. An input that is in many pairs is looked up once."""
        rows, places = np.unique(examples.rows, return_inverse=True)
        if not len(rows):
            return examples
        source = stored_features(self.backbone, Examples(examples.source, rows, rows), half)
        return replace(examples, source=source, rows=places.reshape(examples.rows.shape).astype(np.int32))

    def outputs(self, examples: Examples, half: bool) -> np.ndarray:
        evaluator = Evaluator(graph_forward(self.rest))
        return np.concatenate([evaluator.outputs(self.features(some, half)) for some in examples.batches(4096)])


def frozen_backbone(graph: Graph) -> Frozen | None:
    """If the graph has centred features, and nothing before them trains."""
    centres = [step for step in graph.steps if step.layer.name in (CENTRE, f"tower_{CENTRE}")]
    backbones = sorted((graph.up_to(step.inputs[0]) for step in centres), key=lambda part: part.inputs)
    if len(backbones) != len(graph.inputs) or any(map(varies, backbones[0].steps)):
        return None
    ends = tuple(part.output for part in backbones)
    return Frozen(backbones[0], Graph(tuple(graph.after(set(ends))), ends, graph.output))


def outputs_of(graph: Graph, examples: Examples, half: bool) -> np.ndarray:
    """`half` is for a frozen backbone. All else is computed in float32."""
    frozen = frozen_backbone(graph)
    return frozen.outputs(examples, half) if frozen else Evaluator(graph_forward(graph)).outputs(examples)
