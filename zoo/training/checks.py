"""Refusing, before any training, settings that do not suit the data or the machine."""

import math

from zoo._utils.libraries import keras
from zoo._utils.machine import require_memory
from zoo.config.recipe import Recipe
from zoo.config.registry import traits_of
from zoo.data.examples import Dataset
from zoo.errors import ZooError
from zoo.surgery.graph import graph_of
from zoo.tasks import task_of

_NONE_LEFT = (
    "The examples are too few, or a model that this one starts from was trained on all that could be held out. "
    "Give more data, or train without it."
)


def check_against_data(recipe: Recipe, dataset: Dataset) -> None:
    described = dataset.input
    for table in recipe.models:
        if described.kind == "table" and traits_of(table).get("images"):
            raise ZooError(
                f'the builder "{table["builder"]}" is for images, but the data is a table. Use the recipe "table".'
            )
    if recipe.data.threshold != "auto" and not task_of(dataset.outcome).has_thresholds:
        raise ZooError(f"data.threshold is for two classes or for tags, but the task is {dataset.outcome.task}.")
    if recipe.data.weight and dataset.input.kind != "table":
        raise ZooError("data.weight names a column of a table's own rows, but the data is no table.")
    if recipe.data.unlabelled and not any(stage.teacher for stage in recipe.fits):
        raise ZooError('data.unlabelled needs a stage with a teacher to label it. Use the recipe "finetune_small".')
    for stage in recipe.fits:
        if stage.teacher and dataset.train.rows.ndim > 1:
            raise ZooError("fit.teacher is for models of one input, and this one takes pairs.")
        task_of(dataset.outcome).check_metrics(stage.scored)
        task_of(dataset.outcome).weighted(dataset, stage)
        for monitor in stage.monitors:
            if monitor.startswith("val_") and not (
                len(dataset.validation) or traits_of(recipe.model).get("validates_itself")
            ):
                what = "early stopping" if stage.early_stopping else "reduce-on-plateau"
                advice = _NONE_LEFT if recipe.data.validation else "Set data.validation = 0.1."
                raise ZooError(f"{what} watches {monitor}, but there is no validation data. {advice}")
        if stage.augment.active and len(described.shape) != 3:
            found = "a table" if described.kind == "table" else f"rows of the shape {described.shape}"
            raise ZooError(f"fit.augment.{stage.augment.active[0]} is for images, but the data is {found}.")
        if stage.augment.transpose and described.shape[0] != described.shape[1]:
            raise ZooError(f"fit.augment.transpose needs square images, but these are {described.shape[:2]}.")
        if stage.augment.shift >= min(described.shape[:2]) > 1:
            raise ZooError(f"fit.augment.shift is {stage.augment.shift:g} pixels, which is the whole image.")


def check_model(model: keras.Model, dataset: Dataset, batch_size: int) -> None:
    found, columns = tuple(model.outputs[0].shape[1:]), dataset.spec.outputs
    if found not in ((columns,), (task_of(dataset.outcome).logit_count(columns),)):
        raise ZooError(f"the model returns the shape {found}, but the data needs {columns} outputs: use spec.outputs.")
    steps = graph_of(model).steps
    values = sum(math.prod(side or 1 for side in step.output_shape) for step in steps) + math.prod(dataset.input.shape)
    require_memory(
        16 * model.count_params() + 8 * values * batch_size,
        f"training {model.count_params():,} weights on batches of {batch_size:,}",
        "Choose a smaller fit.batch_size, smaller images or a smaller model.",
    )
