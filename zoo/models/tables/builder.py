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
from zoo.data.tables.samples import in_memory
from zoo.models.hooks import Finisher, Hooks
from zoo.models.parts import scaled_input
from zoo.models.style import Style
from zoo.models.tables.mixing import finisher
from zoo.models.tables.network import network
from zoo.models.tables.numbers import embedded
from zoo.models.tables.partners import FEW_ROWS, has_room_for_trees
from zoo.surgery.layer_names import INPUTS
from zoo.tasks import task_named, task_of

_SAMPLE_ROWS = 20_000
_MOST_ROWS_WATCHED = 10_000
"""Validation comes every few steps, so on more rows it would take longer than they do."""
_MEMBERS_UP_TO = {100_000: 4, 300_000: 2}
"""Several members steady a fit to few rows. On many they only cost time."""
_MOST_INPUTS_BY_MEMBERS = 4000
_ROWS_THAT_NEED_NO_DROPOUT = 300_000
_MANY_ROWS, _FEW_CLASSES, _FEW_NUMBERS = "many_rows", "few_rows_of_classes", "few_rows_of_numbers"
"""The plans of the recipe `table`."""


@dataclass(frozen=True)
class TableStyle(Style):
    dropout: Annotated[
        Share | Literal["auto"],
        Field(description='Between layers. "auto" is 0.2 for classes, 0.05 for numbers, 0 on many rows.'),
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


def _gets_trees(recipe: Recipe, dataset: Dataset) -> bool:
    is_wanted = recipe.model["trees"] and bool(recipe.model["hidden"])
    return is_wanted and len(dataset.input.shape) == 1 and has_room_for_trees(dataset)


def _plan(recipe: Recipe, dataset: Dataset) -> str:
    """A few rows are learned in fewer steps. A few numbers misjudge when to stop, and the trees make up for a network
    that went on too long."""
    has_own_length = any(fit.epochs != "auto" or fit.steps for fit in recipe.fits)
    if len(dataset.train) > FEW_ROWS or has_own_length or not _gets_trees(recipe, dataset):
        return _MANY_ROWS
    return _FEW_CLASSES if task_of(dataset.outcome).sums_logits else _FEW_NUMBERS


class _Steps(Hooks):
    def settle(self, recipe: Recipe, dataset: Dataset) -> tuple[Recipe, list[str]]:
        members = next((count for rows, count in _MEMBERS_UP_TO.items() if len(dataset.train) <= rows), 1)
        members = min(members, max(_MOST_INPUTS_BY_MEMBERS // dataset.input.shape[0], 1))
        usual = _usual(dataset.spec) | {"members": members}
        if len(dataset.train) > _ROWS_THAT_NEED_NO_DROPOUT:
            usual["dropout"] = 0.0
        chosen = {key: value for key, value in usual.items() if recipe.model[key] == "auto"}
        plan = _plan(recipe, dataset)
        plan = plan if recipe.plan == "auto" and plan in recipe.plans else recipe.plan
        return recipe.model_copy(update={"model": recipe.model | chosen, "plan": plan}), []

    def prepare(self, recipe: Recipe, dataset: Dataset) -> Dataset:
        dataset = task_of(dataset.outcome).made_robust(_with_validation(dataset))
        dataset = replace(dataset, validation=dataset.validation.thinned(_MOST_ROWS_WATCHED))
        return replace(dataset, spec=replace(dataset.spec, sample=in_memory(dataset.train, _SAMPLE_ROWS).x))

    def finisher(self, model: keras.Model, recipe: Recipe, dataset: Dataset, may_use_validation: bool) -> Finisher:
        return finisher(model, dataset, _gets_trees(recipe, dataset), recipe.seed, may_use_validation)


@register_model("tabular", validates_itself=True, hooks=_Steps())
def tabular(
    spec: DataSpec,
    *,
    hidden: Counts = (128, 128, 128),
    members: Annotated[
        Count | Literal["auto"], Field(description='Networks side by side. "auto" is 4, and down to 1 on many rows.')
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
