"""The steps of a run that a builder can take part in. It registers them as `hooks=`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo._utils.libraries import keras
from zoo.config.recipe import Recipe
from zoo.config.registry import traits_of
from zoo.data.examples import Dataset
from zoo.runs.run import Run


@dataclass(frozen=True)
class Finished:
    model: keras.Model
    notes: Sequence[str] = ()
    left_out: np.ndarray | None = None
    """If the model has now seen the validation examples: its logits or numbers for them from before it did."""


type Finisher = Callable[[], Finished]
"""Makes the model to save, once the built one is trained."""


class Hooks:
    """These are the steps of a builder that only lays down layers."""

    def earlier_runs(self, options: Mapping[str, Any]) -> list[Run]:
        """The finished runs that the model starts from."""
        return []

    def with_data(self, recipe: Recipe) -> Recipe:
        """Before the data is read."""
        return recipe

    def settle(self, recipe: Recipe, dataset: Dataset) -> tuple[Recipe, list[str]]:
        """The recipe with each "auto" of the builder's chosen on the data, and an account of the choices."""
        return recipe, []

    def prepare(self, recipe: Recipe, dataset: Dataset) -> Dataset:
        """The data set as this builder's model is built for it and trained on it."""
        return dataset

    def adapt(self, model: keras.Model, recipe: Recipe, dataset: Dataset) -> None:
        """Set in the new model what follows from the training data."""

    def finisher(self, model: keras.Model, recipe: Recipe, dataset: Dataset, may_use_validation: bool) -> Finisher:
        """It is asked for before training, so that work which needs no trained weights can go on meanwhile."""
        return lambda: Finished(model)

    def member_recipes(self, recipe: Recipe) -> list[Recipe]:
        """Models that are trained as runs of their own. `from_members` then takes the place of training."""
        return []

    def from_members(self, members: list[Run], recipe: Recipe, dataset: Dataset) -> keras.Model:
        raise NotImplementedError


def hooks_of(table: Mapping[str, Any]) -> Hooks:
    found = traits_of(table).get("hooks")
    return found if isinstance(found, Hooks) else Hooks()


def earlier_runs(recipe: Recipe) -> list[Run]:
    """Those of the recipe's model, and of the models inside it."""
    return [run for table in recipe.models for run in hooks_of(table).earlier_runs(table)]


def settled(recipe: Recipe, dataset: Dataset) -> tuple[Recipe, list[str]]:
    """The recipe with nothing left to choose, and an account of the choices. An ensemble leaves them to its members."""
    recipe, notes = hooks_of(recipe.model).settle(recipe, dataset)
    if recipe.plans and recipe.plan == "auto" and not traits_of(recipe.model).get("member"):
        return recipe.model_copy(update={"plan": next(iter(recipe.plans))}), notes
    return recipe, notes
