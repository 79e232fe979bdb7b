from __future__ import annotations

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from zoo._utils.libraries import keras
from zoo.config.recipe import Recipe
from zoo.config.registry import register_model
from zoo.config.section import Count, Counts
from zoo.data.examples import Dataset
from zoo.data.spec import DataSpec
from zoo.data.splits import draw
from zoo.models.hooks import Hooks
from zoo.models.parts import scaled_input
from zoo.models.style import Style
from zoo.models.tables.boosting import in_memory
from zoo.models.tables.mixing import finished
from zoo.models.tables.network import network
from zoo.models.tables.numbers import embedded
from zoo.surgery.layer_names import INPUTS
from zoo.tasks import task_of

_SAMPLE_ROWS = 20_000
_MEMBERS_UP_TO = {3_000: 8, 100_000: 4, 300_000: 2}
"""Several members steady a fit to few rows. On many they only cost time."""
_MOST_INPUTS_BY_MEMBERS = 4000


def _with_validation(dataset: Dataset) -> Dataset:
    """Training must know when to stop. With a handful of rows, it watches those that it trains on."""
    train = dataset.train
    if len(dataset.validation) or len(train) < 20:
        return dataset if len(dataset.validation) else replace(dataset, validation=train)
    strata, rng = task_of(dataset.outcome).strata(train.y), np.random.default_rng(0)
    held = draw(strata, len(train) // 10, rng, dataset.copies_of(train))
    return replace(dataset, train=train.take(~held), validation=train.take(held if held.any() else ~held))


class _Steps(Hooks):
    def settle(self, recipe: Recipe, dataset: Dataset) -> tuple[Recipe, list[str]]:
        if recipe.model["members"] != "auto":
            return recipe, []
        members = next((count for rows, count in _MEMBERS_UP_TO.items() if len(dataset.train) <= rows), 1)
        members = min(members, max(_MOST_INPUTS_BY_MEMBERS // dataset.input.shape[0], 1))
        return recipe.model_copy(update={"model": recipe.model | {"members": members}}), []

    def prepare(self, recipe: Recipe, dataset: Dataset) -> Dataset:
        dataset = task_of(dataset.outcome).made_robust(_with_validation(dataset))
        return replace(dataset, spec=replace(dataset.spec, sample=in_memory(dataset.train, _SAMPLE_ROWS).x))

    def finish(self, model: keras.Model, recipe: Recipe, dataset: Dataset) -> tuple[keras.Model, list[str]]:
        with_trees = recipe.model["trees"] and bool(recipe.model["hidden"]) and len(dataset.input.shape) == 1
        return finished(model, dataset, with_trees, recipe.seed)


@register_model("tabular", validates_itself=True, hooks=_Steps())
def tabular(
    spec: DataSpec,
    *,
    hidden: Counts = (128, 128),
    members: Annotated[
        Count | Literal["auto"], Field(description='Networks side by side. "auto" is 8 for a few rows, down to 1.')
    ] = "auto",
    ramps: Annotated[int, Field(ge=0, description="The most pieces that a column of numbers is cut into.")] = 24,
    trees: Annotated[
        bool, Field(description="Grow boosted trees after training, and mix them in if they help.")
    ] = True,
    style: Style = Style(activation="silu", dropout=0.12),
) -> keras.Model:
    """A network for tables, which boosted trees join once it is trained. With no `hidden` it is a linear model."""
    if len(spec.input_shape) > 1:
        inputs, x = scaled_input(spec)
        x = keras.layers.Flatten(name="input_flatten")(x)
    else:
        inputs = keras.Input(spec.input_shape, name=INPUTS[0])
        unknown = np.random.default_rng(0).normal(size=(1000, *spec.input_shape))
        x = embedded(inputs, unknown if spec.sample is None else spec.sample, ramps if hidden else 0)
    return keras.Model(inputs, network(x, spec, style, hidden, 4 if members == "auto" else members))
