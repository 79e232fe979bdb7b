"""Cutting a trained model after one of its blocks, and giving it a new head."""

import math
import re
from typing import Literal

from zoo._utils.libraries import keras, stock_settings
from zoo.data.spec import DataSpec
from zoo.errors import ZooError
from zoo.formats.opening import made_from
from zoo.models import parts
from zoo.models.style import Style
from zoo.surgery.blocks import Anatomy, anatomy_of, embedding_step, feature_steps
from zoo.surgery.copying import Copier
from zoo.surgery.graph import Graph, Step, graph_of
from zoo.surgery.layer_names import FEATURES, INPUTS, MEMBER_PREFIX, STAGES, Tensor
from zoo.surgery.towers import with_one_input
from zoo.tasks import task_for_head

Pooling = Literal["auto", "average", "max", "flatten", "stages", "stage_maps"]
OF_STAGES = ("stages", "stage_maps")
_MOST_VALUES_TO_FLATTEN = 8192
_STAGES = 4


def copier_for(anatomy: Anatomy) -> Copier:
    """Copies are named for their blocks, so that a foreign model's blocks stay what they were."""
    homes = {step: block for block, steps in anatomy.blocks.items() for step in steps}

    def rename(step: Step) -> str:
        name, block = step.layer.name, homes.get(step)
        if block is None or name == FEATURES:
            return name
        return name if re.match(f"{MEMBER_PREFIX}{block}_", name) else f"{block}_{name}"

    return Copier(rename)


def body(anatomy: Anatomy, x: Tensor | None, blocks: int | str | None, pooling: Pooling = "auto") -> Tensor:
    """The first blocks, down to one row of features: a copy on top of `x` or, with none, the model's own layers."""
    graph, count = anatomy.graph, anatomy.count(blocks)
    kept = anatomy.steps(stop=count)
    if not kept:
        raise ZooError("the model is only a head, so it has no blocks to reuse.")
    features = feature_steps(graph)
    if len(features) > 1 and count < len(anatomy.blocks):
        raise ZooError("an ensemble is reused whole. To keep fewer blocks, start from one of its members.")
    ends = [step.inputs[0] for step in features] if features and count == len(anatomy.blocks) else [kept[-1].outputs[0]]
    maps = [step for step in kept if len(step.output_shape) == 3 and step.output_shape[:2] != (1, 1)]
    # A transformer's only map is that of its patches, and cutting there would drop all of its blocks.
    attends = any(isinstance(step.layer, keras.layers.MultiHeadAttention) for step in kept)
    if pooling not in ("auto", "stages") and maps and len(ends) == 1 and not attends:
        ends = [maps[-1].outputs[0]]
    copier = copier_for(anatomy)
    laid = [_own_values(graph.up_to(end)) if x is None else copier.lay(graph.up_to(end), [x]) for end in ends]
    rows = [values[end] for values, end in zip(laid, ends, strict=True)]
    if pooling in OF_STAGES:
        return _side_by_side(_stage_ends(anatomy, count, laid[0]), rows if pooling == "stages" else [])
    x = rows[0] if len(rows) == 1 else keras.layers.Concatenate(name="members")(rows)
    if len(x.shape) == 2:
        return x
    if len(x.shape) == 4 and pooling == "max":
        return keras.layers.GlobalMaxPooling2D(name="pool")(x)
    averages = any(isinstance(step.layer, keras.layers.GlobalAveragePooling2D) for step in graph.steps)
    large = math.prod(side or _MOST_VALUES_TO_FLATTEN for side in x.shape[1:]) > _MOST_VALUES_TO_FLATTEN
    if len(x.shape) <= 4 and (pooling == "average" or (pooling == "auto" and (averages or large))):
        return averaged(x, "pool")
    return keras.layers.Flatten(name="flatten")(x)


def _stage_ends(anatomy: Anatomy, count: int, values: dict[int, Tensor]) -> list[Tensor]:
    """The outputs of up to four blocks, evenly spaced. Of the last, that is the one before it is pooled."""
    blocks, ends = list(anatomy.blocks.values()), []
    for number in sorted(range(count, 0, -max(count // _STAGES, 1))[:_STAGES]):
        steps = [step for step in blocks[number - 1] if step.outputs[0] in values]
        unpooled = [step for step in steps if math.prod(side or 2 for side in step.output_shape[:-1]) > 2]
        ends += [values[step.outputs[0]] for step in (unpooled or steps)[-1:]]
    return ends


def _own_values(graph: Graph) -> dict[int, Tensor]:
    return {
        number: tensor for step in graph.steps for number, tensor in zip(step.outputs, step.node.outputs, strict=True)
    }


def _side_by_side(stages: list[Tensor], last: list[Tensor]) -> Tensor:
    """How much each stage varies from place to place, then each one's average, and then the model's own features."""
    spreads = [_spread(x, f"pool_spread{n}") for n, x in enumerate(stages, 1) if len(x.shape) in (3, 4)]
    means = [_as_row(x, f"pool_stage{n}") for n, x in enumerate([*stages, *last], 1)]
    return keras.layers.Concatenate(name=STAGES)([*spreads, *means])


def _spread(x: Tensor, name: str) -> Tensor:
    """Half of the mean absolute deviation, which unlike the standard one needs only stock layers."""
    deviation = keras.layers.Subtract(name=f"{name}_deviation")([x, averaged(x, f"{name}_mean", keepdims=True)])
    return averaged(keras.layers.ReLU(name=f"{name}_above")(deviation), name)


def _as_row(x: Tensor, name: str) -> Tensor:
    return averaged(x, name) if len(x.shape) <= 4 else keras.layers.Flatten(name=name)(x)


def averaged(x: Tensor, name: str | None = None, keepdims: bool = False) -> Tensor:
    """The mean of a feature map's places or of a transformer's tokens. A row stays as it is."""
    pooling = {3: keras.layers.GlobalAveragePooling1D, 4: keras.layers.GlobalAveragePooling2D}.get(len(x.shape))
    return pooling(name=name, keepdims=keepdims)(x) if pooling else x


@stock_settings()
def replace_head(
    model: keras.Model,
    outputs: int,
    *,
    activation: Literal["softmax", "sigmoid", "linear"] | None = "softmax",
    blocks: int | str | None = None,
    dropout: float = 0.0,
) -> keras.Model:
    """A copy of the model, or of its first `blocks`, under a new head. The given model stays as it was.

    One output cannot be a softmax, so by default it is a sigmoid.

        model = zoo.replace_head(zoo.load("mnist_best"), outputs=5)
    """
    if activation not in ("softmax", "sigmoid", "linear", None) or outputs < 1:
        raise ZooError('a head needs at least one output, and the activation "softmax", "sigmoid" or "linear".')
    model = with_one_input(model)
    inputs = keras.Input(model.inputs[0].shape[1:], name=INPUTS[0])
    spec = DataSpec(tuple(inputs.shape[1:]), outputs, task_for_head(activation, outputs).name)
    output = parts.head(body(anatomy_of(model), inputs, blocks), spec, Style(dropout=dropout))
    return made_from(model, keras.Model(inputs, output, name=model.name))


@stock_settings()
def without_head(model: keras.Model) -> keras.Model:
    """The model as far as its features. That of a pair model is its first tower."""
    model = with_one_input(model)
    if (step := embedding_step(graph_of(model))) and step.layer in model.layers:
        return keras.Model(model.inputs[0], step.node.outputs[0], name=model.name)
    inputs = keras.Input(model.inputs[0].shape[1:], name=INPUTS[0])
    features = keras.layers.Identity(name=FEATURES)(body(anatomy_of(model), inputs, None))
    return made_from(model, keras.Model(inputs, features, name=model.name))
