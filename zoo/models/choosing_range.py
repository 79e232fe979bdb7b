"""Letting the training data settle what range of pixels a foreign source takes."""

import numpy as np

from zoo._utils.libraries import keras
from zoo.config.recipe import Recipe
from zoo.data.examples import Dataset
from zoo.formats.opening import foreign, is_model_file
from zoo.models.adapting import adapted, to_range
from zoo.models.centring import sample_of
from zoo.models.choosing import try_frozen
from zoo.models.loading import load
from zoo.models.ranges import USUAL_RANGES, Range, evident_recolouring, range_by_scores, with_probabilities
from zoo.tasks import task_of


def _range_by_own_head(model: keras.Model, recipe: Recipe, dataset: Dataset) -> tuple[Range | None, str]:
    """Where the data has the model's own classes, its answers tell more than its features do."""
    task, shape = task_of(dataset.outcome), tuple(model.inputs[0].shape[1:])
    if model.outputs[0].shape[1:] != (task.width,) or None in shape or not dataset.outcome.classes:
        return None, ""
    examples, inputs = sample_of(dataset, recipe.seed), keras.Input(dataset.spec.input_shape)
    pixels = np.asarray(
        keras.Model(inputs, keras.layers.Identity()(adapted(inputs, dataset.spec, shape, to_range(0, 1))))(examples.x)
    )
    return range_by_scores(with_probabilities(model), task, pixels, examples.y)


def _range_by_features(recipe: Recipe, dataset: Dataset) -> tuple[Range, str]:
    whole = recipe.model | {"blocks": None, "least_side": 1}
    errors = {each: try_frozen(whole | {"input_range": each}, recipe, dataset).last_stage for each in USUAL_RANGES}
    # A network of ReLUs hardly minds pixels that are too large, so the smaller ranges win a close call.
    chosen = next(each for each in USUAL_RANGES if errors[each] <= min(errors.values()) * 1.1)
    return chosen, "a linear head's error is " + ", ".join(
        f"{error:.3f} from {low:g} to {high:g}" for (low, high), error in errors.items()
    )


def settle_range(recipe: Recipe, dataset: Dataset) -> tuple[Recipe, list[str]]:
    """For a foreign file, the range of pixels that suits it on the training data."""
    table = recipe.model
    if table["input_range"] != "auto" or not is_model_file(table["source"]):
        return recipe, []
    model = load(table["source"])
    if model not in foreign or not dataset.input.white or evident_recolouring(model):
        return recipe.model_copy(update={"model": table | {"input_range": "none"}}), []
    found, account = _range_by_own_head(model, recipe, dataset)
    (low, high), account = (found, account) if found else _range_by_features(recipe, dataset)
    note = f"The source is given pixels from {low:g} to {high:g}: {account}."
    return recipe.model_copy(update={"model": table | {"input_range": (low, high)}}), [note]
