from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field

from zoo._utils.libraries import keras
from zoo.config.recipe import Recipe
from zoo.config.registry import register_model, traits_of
from zoo.config.section import Count, NonNegative, Share
from zoo.data.examples import Dataset
from zoo.data.spec import DataSpec
from zoo.errors import ZooError
from zoo.formats.opening import foreign, is_model_file
from zoo.models import choosing, parts
from zoo.models.adapting import Recolouring, adapted, application_recolouring, to_range
from zoo.models.building import build_model
from zoo.models.centring import centre_features
from zoo.models.choosing_range import settle_range
from zoo.models.cutting import OF_STAGES, Pooling, body, copier_for
from zoo.models.hooks import Hooks
from zoo.models.loading import load
from zoo.models.published.finding import published
from zoo.models.published.network import Weights, build_network
from zoo.models.ranges import evident_recolouring, picture_shape
from zoo.models.style import Style
from zoo.runs.folder import open_run
from zoo.runs.run import Run
from zoo.surgery.blocks import anatomy_of
from zoo.surgery.graph import leaf_layers
from zoo.surgery.layer_names import CENTRE, CHANNEL_MIXER, FIXED, INPUTS
from zoo.surgery.towers import with_one_input


def is_backbone(name: str) -> bool:
    return traits_of({"builder": name}).get("backbone", False)


def _enlarged(spec: DataSpec, side: int) -> DataSpec:
    """With at least as many pixels as a square of that side, in the same proportions."""
    sides, channels = spec.input_shape[:2], spec.input_shape[2:]
    if len(sides) < 2 or math.prod(sides) >= side**2:
        return spec
    return replace(spec, input_shape=(*(round(each * side / math.sqrt(math.prod(sides))) for each in sides), *channels))


class _Choices(Hooks):
    def earlier_runs(self, options: Mapping[str, Any]) -> list[Run]:
        source = options["source"]
        is_run = not (source == "auto" or is_backbone(source) or is_model_file(source) or published(source))
        return [Run(source)] if is_run else []

    def settle(self, recipe: Recipe, dataset: Dataset) -> tuple[Recipe, list[str]]:
        recipe, on_range = settle_range(recipe, dataset)
        table, recipe, notes = choosing.settle(recipe.model, recipe, dataset)
        return recipe.model_copy(update={"model": table}), [*on_range, *notes]

    def adapt(self, model: keras.Model, recipe: Recipe, dataset: Dataset) -> None:
        if recipe.model["centre"] is True and recipe.model["head"] == "new":
            centre_features(model, recipe.model, recipe, dataset)


@register_model("transfer", paths=("source", "weights"), hooks=_Choices())
def transfer(
    spec: DataSpec,
    *,
    source: Annotated[
        str, Field(description='A pretrained or published model, a run folder, a Keras file or "auto".')
    ] = "resnet18",
    blocks: Annotated[
        Count | str | None, Field(description='Keep this many, up to this one, or "auto". Default: all.')
    ] = None,
    head: Annotated[Literal["new", "keep"], Field(description="Whether the old head is trained again.")] = "new",
    pooling: Annotated[
        Pooling,
        Field(
            description='How the last map becomes a row. "stages" adds earlier blocks, and "stage_maps" has only those.'
        ),
    ] = "auto",
    centre: Annotated[
        bool | Literal["auto"], Field(description='Give the features mean 0 and length 1. "auto": if they stay frozen.')
    ] = "auto",
    least_side: Annotated[
        Count | Literal["auto"],
        Field(description='Enlarge pictures to about this for a published model. "auto": 96, or 224 for a ViT.'),
    ] = 1,
    tower: Annotated[Literal["left", "right"], Field(description="Which tower of a pair model.")] = "left",
    input_range: Annotated[
        tuple[float, float] | Literal["auto", "none"],
        Field(description='The black and white that a Keras file takes. "auto" is found on the data.'),
    ] = "auto",
    weights: Weights = "imagenet",
    dropout: Share = 0.0,
    l2: NonNegative = 0.0,
) -> keras.Model:
    """The first blocks of a trained model, under a new head."""
    recolouring: Recolouring | None = None if isinstance(input_range, str) else to_range(*input_range)
    if "auto" in (source, blocks) or least_side == "auto":
        raise ZooError(
            '"auto" is settled on the data, so it works only for the model of a recipe that is being trained.'
        )
    if is_backbone(source):
        model = build_model({"builder": source, "weights": weights}, _enlarged(spec, least_side))
    elif checkpoint := published(source):
        larger = _enlarged(spec, least_side)
        model = build_network(checkpoint, spec, weights, size=() if larger == spec else larger.input_shape[:2])
    else:
        model = load(source)
        if is_model_file(source):
            if (
                input_range == "auto"
                and model in foreign
                and picture_shape(spec.input_shape)
                and not evident_recolouring(model)
            ):
                raise ZooError(
                    f"nothing in {source} says what range of pixels it takes. Set input_range, as in [0, 1]."
                )
            recolouring = recolouring or (application_recolouring(model.name) if model in foreign else None)
        elif white := open_run(source)[1].input.white:
            recolouring = to_range(0, white)
        model = with_one_input(model, tower)
        for layer in leaf_layers(model):
            # Small batches can wreck pretrained statistics. A stage's `train_batch_norm` lets them move.
            is_fixed = layer.name == CHANNEL_MIXER or FIXED in layer.name
            layer.trainable = not (is_fixed or isinstance(layer, keras.layers.BatchNormalization))
    # A network that was just built for these inputs is nobody else's, so it need not be copied.
    is_ours = bool(published(source)) and model.inputs[0].shape[1:] == spec.input_shape and not recolouring
    inputs = model.inputs[0] if is_ours else keras.Input(spec.input_shape, name=INPUTS[0])
    x = adapted(inputs, spec, tuple(model.inputs[0].shape[1:]), recolouring)
    anatomy = anatomy_of(model)
    if head == "new":
        features = body(anatomy, None if is_ours else x, blocks, pooling)
        if centre is True:
            features = keras.layers.Rescaling(1.0, name=CENTRE)(features)
        if centre is True and pooling in OF_STAGES:
            features = keras.layers.UnitNormalization(name="pool_length")(features)
        return keras.Model(inputs, parts.head(features, spec, Style(dropout=dropout, l2=l2)))
    if blocks or model.outputs[0].shape[-1] != spec.outputs:
        raise ZooError(
            f'model.head = "keep" needs all blocks and {model.outputs[0].shape[-1]} classes, as in {source}.'
        )
    return keras.Model(inputs, copier_for(anatomy).lay(anatomy.graph, [x])[anatomy.graph.output])
