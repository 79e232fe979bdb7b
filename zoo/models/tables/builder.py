from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from zoo._utils.libraries import keras
from zoo.config.recipe import Recipe
from zoo.config.registry import register_model
from zoo.config.section import Count, Counts, Share
from zoo.data.examples import Dataset
from zoo.data.spec import DataSpec
from zoo.data.splits import draw
from zoo.models.hooks import Finished, Hooks
from zoo.models.parts import scaled_input
from zoo.models.style import Style
from zoo.models.tables.boosting import in_memory
from zoo.models.tables.mixing import finished
from zoo.models.tables.network import network
from zoo.models.tables.numbers import embedded
from zoo.surgery.layer_names import INPUTS
from zoo.tasks import task_named, task_of

_SAMPLE_ROWS = 20_000
_MOST_ROWS_WATCHED = 10_000
"""Validation comes every few steps, so on more rows it would take longer than they do."""
_MEMBERS_UP_TO = {3_000: 8, 100_000: 4, 300_000: 2}
"""Several members steady a fit to few rows. On many they only cost time."""
_MOST_INPUTS_BY_MEMBERS = 4000


@dataclass(frozen=True)
class TableStyle(Style):
    dropout: Annotated[
        Share | Literal["auto"], Field(description='Between layers. "auto" is 0.2 for classes and 0.05 for numbers.')
    ] = "auto"  # type: ignore[assignment]


def _usual(spec: DataSpec) -> dict[str, Any]:
    """A class says less about a row than a number does, so a network of classes has to be held back more."""
    has_classes = task_named(spec.task).sums_logits
    return {"members": 4} | ({"ramps": 6, "dropout": 0.2} if has_classes else {"ramps": 24, "dropout": 0.05})


def _with_validation(dataset: Dataset) -> Dataset:
    """Training must know when to stop. With a handful of rows, it watches those that it trains on."""
    train = dataset.train
    if len(dataset.validation) or len(train) < 20:
        return dataset if len(dataset.validation) else replace(dataset, validation=train)
    strata, rng = task_of(dataset.outcome).strata(train.y), np.random.default_rng([0, 31])
    held = draw(strata, len(train) // 10, rng, dataset.copies_of(train))
    return replace(dataset, train=train.take(~held), validation=train.take(held if held.any() else ~held))


class _Steps(Hooks):
    def settle(self, recipe: Recipe, dataset: Dataset) -> tuple[Recipe, list[str]]:
        members = next((count for rows, count in _MEMBERS_UP_TO.items() if len(dataset.train) <= rows), 1)
        members = min(members, max(_MOST_INPUTS_BY_MEMBERS // dataset.input.shape[0], 1))
        usual = _usual(dataset.spec) | {"members": members}
        chosen = {key: value for key, value in usual.items() if recipe.model[key] == "auto"}
        return recipe.model_copy(update={"model": recipe.model | chosen}), []

    def prepare(self, recipe: Recipe, dataset: Dataset) -> Dataset:
        dataset = task_of(dataset.outcome).made_robust(_with_validation(dataset))
        dataset = replace(dataset, validation=dataset.validation.thinned(_MOST_ROWS_WATCHED))
        return replace(dataset, spec=replace(dataset.spec, sample=in_memory(dataset.train, _SAMPLE_ROWS).x))

    def finish(self, model: keras.Model, recipe: Recipe, dataset: Dataset, may_use_validation: bool) -> Finished:
        with_trees = recipe.model["trees"] and bool(recipe.model["hidden"]) and len(dataset.input.shape) == 1
        return finished(model, dataset, with_trees, recipe.seed, may_use_validation)


@register_model("tabular", validates_itself=True, hooks=_Steps())
def tabular(
    spec: DataSpec,
    *,
    hidden: Counts = (128, 128, 128),
    members: Annotated[
        Count | Literal["auto"], Field(description='Networks side by side. "auto" is 8 for a few rows, down to 1.')
    ] = "auto",
    ramps: Annotated[
        Count | Literal["auto"], Field(description='Pieces a number is cut into. "auto" is 6, or 24 in a regression.')
    ] = "auto",
    trees: Annotated[
        bool, Field(description="Grow boosted trees after training, and mix them in if they help.")
    ] = True,
    style: TableStyle = TableStyle(activation="silu"),
) -> keras.Model:
    """A network for tables, which boosted trees join once it is trained. With no `hidden` it is a linear model."""
    given: dict[str, Any] = {"members": members, "ramps": ramps, "dropout": style.dropout}
    chosen: dict[str, Any] = _usual(spec) | {key: value for key, value in given.items() if value != "auto"}
    if len(spec.input_shape) > 1:
        inputs, x = scaled_input(spec)
        x = keras.layers.Flatten(name="input_flatten")(x)
    else:
        inputs = keras.Input(spec.input_shape, name=INPUTS[0])
        unknown = np.random.default_rng(0).normal(size=(1000, *spec.input_shape))
        x = embedded(inputs, unknown if spec.sample is None else spec.sample, chosen["ramps"] if hidden else 0)
    return keras.Model(inputs, network(x, spec, replace(style, dropout=chosen["dropout"]), hidden, chosen["members"]))
