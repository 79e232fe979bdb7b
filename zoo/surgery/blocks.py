"""A model's blocks and its head: the units of freezing and of transfer."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import pairwise

from zoo._utils.libraries import keras
from zoo.errors import ZooError, unknown
from zoo.surgery.graph import Graph, Step, graph_of, is_functional
from zoo.surgery.layer_names import (
    BLOCK,
    EMBEDDING,
    FEATURES,
    MEMBER_PREFIX,
    OUTPUT,
    PROJECTION,
    SHARED_EMBEDDING,
    STAGES,
    TREE_HEAD,
)


@dataclass(frozen=True)
class Anatomy:
    graph: Graph
    blocks: dict[str, list[Step]]
    """In order. Steps before the first block belong to it, and those up to the head to the last."""
    head: list[Step]

    def count(self, until: int | str | None) -> int:
        """How many blocks a count or a block's name, inclusive, stands for. None and "body" are all."""
        names = list(self.blocks)
        if until is None or until == "body":
            return len(names)
        if isinstance(until, str):
            if until not in names:
                raise unknown("block", until, names, list_all=True)
            return names.index(until) + 1
        if not 0 <= until <= len(names):
            raise ZooError(f"the model has {len(names)} blocks, not {until}: {', '.join(names) or 'only a head'}.")
        return until

    def steps(self, start: int = 0, stop: int | None = None) -> list[Step]:
        return [step for block in list(self.blocks.values())[start:stop] for step in block]


def has_kernel(step: Step) -> bool:
    return any(len(weight.shape) > 1 for weight in step.weights)


def feature_steps(graph: Graph) -> list[Step]:
    """What the head reads, in a model that says so: one step, or one for each member of an ensemble."""
    return [step for step in graph.steps if re.fullmatch(MEMBER_PREFIX + FEATURES, step.layer.name)]


def embedding_step(graph: Graph) -> Step | None:
    """What gives the first input's embedding, if the model says."""
    named = (step for step in graph.steps if step.layer.name in (SHARED_EMBEDDING, f"left_{EMBEDDING}", FEATURES))
    return next((step for step in named if graph.up_to(step.outputs[0]).inputs == graph.inputs[:1]), None)


def own_features_step(graph: Graph) -> Step | None:
    """In a model that reads several stages of a backbone, what gives the backbone's own features."""
    stages = graph.last_named(STAGES)
    return next((step for step in graph.steps if stages and stages.inputs[-1] in step.outputs), None)


def _head(graph: Graph) -> list[Step]:
    steps = graph.steps
    if projections := [
        step for step in steps if re.fullmatch(rf"(tower|left|right)_{PROJECTION}(_nuisance)?", step.layer.name)
    ]:
        return graph.after({step.inputs[0] for step in projections})
    if features := feature_steps(graph):
        after = set(graph.after({step.outputs[0] for step in features}))
        return [step for step in steps if step in after or TREE_HEAD in step.layer.name]
    last = max((index for index, step in enumerate(steps) if has_kernel(step)), default=0)
    # A model that ends in a feature map or its average, as with `include_top=False`, has no head.
    is_head = isinstance(steps[last].layer, keras.layers.Dense) or (
        len(steps[-1].output_shape) == 1 and steps[last].output_shape[:-1] == (1, 1)
    )
    if not is_head:
        return []
    while last and isinstance(steps[last - 1].layer, keras.layers.Dropout):
        last -= 1
    return list(steps[last:])


def _names_in_order(graph: Graph, body: tuple[Step, ...]) -> list[str | None]:
    """For each step, the block that it says it is in. A model that does not say gets a block for each kernel,
    or for each group of kernels with a shortcut around it."""
    named = [match[1] if (match := BLOCK.search(step.layer.name)) else None for step in body]
    stated = [name for name, step in zip(named, body, strict=True) if has_kernel(step)]
    foreign = any(re.match(r"conv\d+_block", step.layer.name) for step in body)
    if all(stated) and not foreign:
        return named
    starts = [0, *(cut for cut in graph.cuts() if cut < len(body)), len(body)]
    names: list[str | None] = [None] * len(body)
    weighty = [start for start, stop in pairwise(starts) if any(map(has_kernel, body[start:stop]))]
    for number, start in enumerate(weighty, 1):
        names[start] = f"block{number}"
    return names


def anatomy_of(model: keras.Model) -> Anatomy:
    if not is_functional(model):
        raise ZooError("blocks need a built Functional or Sequential model with one output.")
    graph = graph_of(model)
    head = _head(graph)
    body = tuple(step for step in graph.steps if step not in head)
    names = _names_in_order(graph, body)
    blocks: dict[str, list[Step]] = {}
    current = next((name for name in names if name), None)
    for step, name in zip(body, names, strict=True):
        current = name or current
        if current:
            blocks.setdefault(current, []).append(step)
    return Anatomy(graph, blocks, head)


def last_activation(model: keras.Model) -> tuple[str, int]:
    """The activation that the model's output comes from, and how many values it gives."""
    graph, layers = graph_of(model), keras.layers
    makers = {number: step for step in graph.steps for number in step.outputs}
    step = makers[graph.output]
    passing = (layers.Identity, layers.Flatten, layers.Reshape, layers.Dropout, layers.Average)
    if step.layer.name == OUTPUT and isinstance(step.layer, layers.Concatenate):
        step = makers[step.inputs[-1]]  # The zoo's one sigmoid, which gives a column for each of two classes.
    while isinstance(step.layer, passing) and step.inputs[-1] in makers:
        step = makers[step.inputs[-1]]
    activation = getattr(step.layer, "activation", None)
    return getattr(activation, "__name__", type(step.layer).__name__.lower()), step.output_shape[-1]
