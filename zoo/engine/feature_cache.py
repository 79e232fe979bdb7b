"""Computing the frozen part of a model once, where that gives the same result as computing it every epoch."""

from dataclasses import replace

import numpy as np

from zoo.data.disk import spooled
from zoo.data.examples import Examples
from zoo.engine.evaluation import Evaluator
from zoo.engine.forward import GraphForward
from zoo.surgery.graph import Graph, Step

MOST_BYTES = 8 * 2**30


def varies(step: Step) -> bool:
    """Whether a step can give another output for the same input: it trains, or it draws random numbers."""
    return bool(getattr(step.layer, "trainable_weights", None)) or hasattr(step.layer, "seed_generator")


def fixed_part(graph: Graph, examples: int) -> int:
    """How many of the first steps always give the same output. 0 if keeping that would not pay."""
    fixed = next((index for index, step in enumerate(graph.steps) if varies(step)), 0)
    cut = max((cut for cut in graph.cuts() if cut <= fixed), default=0)
    if len(graph.inputs) > 1 or not any(step.weights for step in graph.steps[:cut]):
        return 0
    return cut if 4 * examples * np.prod(graph.steps[cut - 1].output_shape) <= MOST_BYTES else 0


def features_of(forward: GraphForward, splits: list[Examples]) -> list[Examples]:
    """The same splits, with the forward pass's outputs in place of their inputs."""
    evaluator = Evaluator(forward)
    blocks = (results[0] for split in splits for results in evaluator.stream(split))
    source = spooled(blocks, forward.graph.steps[-1].output_shape, np.float32)
    ends = np.cumsum([len(split) for split in splits])
    return [
        replace(split, source=source, rows=np.arange(end - len(split), end, dtype=np.int32))
        for split, end in zip(splits, ends, strict=True)
    ]
