"""Scaling a frozen backbone's features, from the training data, so that a linear head learns well from them."""

from typing import Any

import numpy as np

from zoo._utils.libraries import keras, stock_settings
from zoo.config.recipe import Recipe
from zoo.data.examples import Dataset, Examples
from zoo.models.cutting import OF_STAGES
from zoo.surgery.graph import graph_of
from zoo.surgery.layer_names import CENTRE, STAGES

EXAMPLES = 600
_EXAMPLES_FOR_ONE_SCALE = 48
_VARIANCE_FLOOR = 0.3


def sample_of(dataset: Dataset, seed: int, count: int = EXAMPLES) -> Examples:
    return dataset.train.take(np.sort(np.random.default_rng(seed).permutation(len(dataset.train))[:count]))


def sampled_features(
    model: keras.Model, recipe: Recipe, dataset: Dataset, count: int = EXAMPLES, prefix: str = ""
) -> tuple[np.ndarray, Examples]:
    """What the centring layer reads for some of the training examples, and those examples."""
    from zoo.engine.feature_store import stored_features
    from zoo.engine.strategy import uses_bfloat16

    graph = graph_of(model)
    examples, step = sample_of(dataset, recipe.seed, count), graph.last_named(prefix + CENTRE)
    assert step
    return stored_features(graph.up_to(step.inputs[0]), examples, uses_bfloat16(recipe.fits[0].precision)), examples


def split_by_stage(model: keras.Model, features: np.ndarray, prefix: str = "") -> list[np.ndarray]:
    widths = [shape[1] for shape in model.get_layer(prefix + STAGES).get_build_config()["input_shape"]]
    return np.split(features, np.cumsum(widths)[:-1], axis=1)


def one_scale(features: np.ndarray) -> float:
    """It gives centred rows the length 1, on average. Plain descent then favours the strong features, as ridge does."""
    return 1 / max(float(np.sqrt(features.var(axis=0).sum())), 1e-6)


def stage_scales(stages: list[np.ndarray]) -> np.ndarray:
    """Each part gets the same say, and the last twice that. Its features are standardized, but faint ones stay so."""
    scales = []
    for features in stages:
        variance = features.var(axis=0)
        scale = 1 / np.sqrt(variance + _VARIANCE_FLOOR * variance.mean() + 1e-12)
        scales.append(scale * one_scale(features * scale))
    return np.concatenate([*scales[:-1], scales[-1] * 2**0.5])


@stock_settings()
def centre_features(
    model: keras.Model, table: dict[str, Any], recipe: Recipe, dataset: Dataset, prefix: str = ""
) -> None:
    """`table` describes the transferred model, whose layers' names have `prefix`."""
    layer, has_stages = model.get_layer(prefix + CENTRE), table["pooling"] in OF_STAGES
    features, _ = sampled_features(model, recipe, dataset, EXAMPLES if has_stages else _EXAMPLES_FOR_ONE_SCALE, prefix)
    layer.scale = stage_scales(split_by_stage(model, features, prefix)).tolist() if has_stages else one_scale(features)
    layer.offset = (-features.mean(axis=0) * layer.scale).tolist()
