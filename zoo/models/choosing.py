"""Letting the data choose a backbone, its depth, and whether unfreezing would help.

A linear head is validated on frozen features, by leaving out one training example at a time. A transformer that has
seen millions of pictures gives better ones than a small ResNet for nearly anything. Where it does not, neither knows
the pictures, and the one that is quick to train is worth training, without its last and most specialized block.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from zoo._utils.libraries import keras, stock_settings
from zoo.config.options import resolve_model
from zoo.config.recipe import Recipe
from zoo.data.examples import Dataset
from zoo.engine.ridge import fit_ridge
from zoo.errors import MissingWeights
from zoo.models.building import build_model
from zoo.models.centring import sampled_features, split_by_stage, stage_scales
from zoo.models.published.finding import published
from zoo.models.published.tensors import usual_shapes
from zoo.surgery.blocks import anatomy_of
from zoo.tasks import task_of

QUICK_TO_TRAIN, BEST_FROZEN = "resnet18", "vit_small_patch16_224.augreg_in21k_ft_in1k"
FROZEN, UNFROZEN = "frozen_is_enough", "unfreezing_helps"
CLEARLY_BETTER = 0.97
_FAR_BETTER, _PLENTY_FOR_EACH_OUTPUT = 0.8, 100
"""Training gains more from more examples. With plenty, a frozen backbone must be this far ahead to stay ahead."""
_EXAMPLES_TO_CHOOSE_ON = 300
_LEAST_CNN_SIDE, _LEAST_TRANSFORMER_SIDE = 96, 224


@dataclass(frozen=True)
class Trial:
    """A frozen backbone's leave-one-out errors, as shares of a constant guess's."""

    blocks: int
    all_stages: float
    last_stage: float
    stage_before: float


def _is_transformer(source: str) -> bool:
    checkpoint = published(source)
    return bool(checkpoint and "pos_embed" in usual_shapes(checkpoint.architecture))


def _with_source(table: dict[str, Any], source: str) -> dict[str, Any]:
    if (side := table["least_side"]) == "auto":
        side = _LEAST_TRANSFORMER_SIDE if _is_transformer(source) else _LEAST_CNN_SIDE
    return table | {"source": source, "least_side": side}


@stock_settings()
def try_frozen(table: dict[str, Any], recipe: Recipe, dataset: Dataset) -> Trial:
    model = build_model(table | {"pooling": "stages", "centre": True, "head": "new"}, dataset.spec)
    features, examples = sampled_features(model, recipe, dataset, _EXAMPLES_TO_CHOOSE_ON)
    stages, targets = split_by_stage(model, features), task_of(dataset.outcome).as_numbers(examples.y)
    scaled = keras.utils.normalize((features - features.mean(axis=0)) * stage_scales(stages))
    # The last part is the model's own features, and the one before it is the last block's.
    groups = dataset.copies_of(examples)
    errors = (fit_ridge(each, targets, groups).error for each in (scaled, stages[-1], stages[max(len(stages) - 3, 0)]))
    return Trial(len(anatomy_of(model).blocks), *errors)


def _finding(table: dict[str, Any], recipe: Recipe, dataset: Dataset) -> tuple[dict[str, Any], str, str]:
    """The model's table with a source and a depth, the plan that suits the data, and an account."""
    any_source, any_depth = table["source"] == "auto", table.get("blocks") == "auto"
    table = table | {"blocks": None} if any_depth else table
    own = _with_source(table, QUICK_TO_TRAIN if any_source else table["source"])
    if _is_transformer(own["source"]):
        return own, FROZEN, f"{own['source']} is left frozen."
    trial = try_frozen(own, recipe, dataset)
    note = f"A linear head's leave-one-out error on {own['source']} is {trial.all_stages:.3f}."
    is_unfamiliar = trial.last_stage >= CLEARLY_BETTER * trial.stage_before
    if any_source and any_depth and table["weights"] == "imagenet":
        try:
            error = try_frozen(rival := _with_source(table, BEST_FROZEN), recipe, dataset).all_stages
        except MissingWeights as missing:
            note += f" {BEST_FROZEN}, which is better for most pictures, was not tried: {missing}"
        else:
            note += f" On {BEST_FROZEN} it is {error:.3f}."
            has_plenty = len(dataset.train) >= _PLENTY_FOR_EACH_OUTPUT * max(task_of(dataset.outcome).width, 4)
            if error < (_FAR_BETTER if has_plenty else CLEARLY_BETTER) * trial.all_stages:
                return rival, FROZEN, f"{note} So that is the backbone, and it stays frozen."
            is_unfamiliar = True
    if not is_unfamiliar:
        return own, FROZEN, f"{note} Its last block knows such pictures, so it stays frozen."
    own = own | {"blocks": max(trial.blocks - 1, 1)} if any_depth else own
    return own, UNFROZEN, f"{note} These pictures are new to the backbone, so it is trained too."


def _settled(table: dict[str, Any], recipe: Recipe, dataset: Dataset) -> tuple[dict[str, Any], str, list[str]]:
    plan, notes = recipe.plan, []
    if "auto" in (table["source"], table.get("blocks")) or (plan == "auto" and recipe.plans):
        table, finding, note = _finding(table, recipe, dataset)
        notes = [
            note if plan in ("auto", finding) else f'{note} But the recipe sets the plan "{plan}", which is followed.'
        ]
        plan = finding if plan == "auto" else plan
    return table, plan, notes


def settle(table: dict[str, Any], recipe: Recipe, dataset: Dataset) -> tuple[dict[str, Any], Recipe, list[str]]:
    """A transferred model's table with nothing left to choose, the recipe with its plan, and an account."""
    table, plan, notes = _settled(table, recipe, dataset)
    table = _with_source(table, table["source"])
    if table["centre"] == "auto":
        table["centre"] = plan == FROZEN
    recipe = recipe.model_copy(update={"plan": plan if plan in recipe.plans else "auto"})
    if table["centre"] and table["pooling"] == "auto" and recipe.fits[0].closed_form:
        table["pooling"] = "stages"
    return resolve_model(table), recipe, notes
