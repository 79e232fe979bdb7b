"""`zoo audit`: the examples whose labels are likeliest wrong, judged by models that did not train on them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zoo.config.recipe import Recipe
from zoo.data.examples import Dataset, Examples, Source
from zoo.models.choosing import BEST_FROZEN, FROZEN
from zoo.tasks import task_of
from zoo.training.reading import announce, dataset_for, source_for
from zoo.training.requesting import requested_recipe
from zoo.training.resampling import cross_validated, on_everything

_FOLDS = 5
_PHOTOS = (f"model.source={BEST_FROZEN}", f"plan={FROZEN}")
_TABLES = ("model.members=2", "fit.auto_steps=600")


@dataclass(frozen=True)
class Audit:
    """From the likeliest wrong label to the least."""

    columns: dict[str, list[Any]]
    examples: Examples
    dataset: Dataset


def _left_out(recipe: Recipe, source: Source, dataset: Dataset) -> tuple[Examples, np.ndarray]:
    from zoo.training.trainer import Trainer

    if dataset.input.kind == "image" and (trained := Trainer(recipe, dataset).run(may_use_validation=True)).dataset:
        assert trained.left_out is not None
        return trained.dataset.train, trained.left_out
    pooled = cross_validated(recipe, source, _FOLDS, dataset.outcome.classes)
    return Examples(dataset.train.source, pooled.rows, pooled.y), pooled.outputs


def _copies(dataset: Dataset, examples: Examples) -> np.ndarray | None:
    """The splits take equal rows with different targets for chance. Here they count, if equal rows are scarce."""
    if dataset.copies is not None or not dataset.identities:
        return dataset.copies_of(examples)
    keys = dataset.identities.keys[examples.rows]
    return keys if len(np.unique(keys)) > 0.95 * len(keys) else None


def _rivals(y: np.ndarray, copies: np.ndarray | None) -> np.ndarray:
    """For each example, the place of a copy of it that has another label, or -1."""
    rivals = np.full(len(y), -1)
    if copies is not None:
        _, first, group = np.unique(copies, return_index=True, return_inverse=True)
        differs = (y != y[first[group]]).reshape(len(y), -1).any(axis=1)
        other = np.full(len(first), -1)
        other[group[differs]] = np.flatnonzero(differs)
        rivals = np.where(differs, first[group], other[group])
    return rivals


def _read(data: str, target: Any, sets: list[str]) -> tuple[Recipe, Source]:
    """The splits that the data came with are set aside, since every label is to be judged."""
    on_data = [each for each in sets if each.startswith("data.")]
    source = source_for(requested_recipe("finetune", data, target, on_data, None))
    is_photos = source.identities is not None and source.identities.thumbnails is not None
    name, usual = ("finetune", _PHOTOS) if is_photos else ("table", _TABLES)
    recipe = on_everything(requested_recipe(name, data, target, [*usual, *sets], None))
    return recipe, replace(source if is_photos else source_for(recipe), parts=None)


def audit(data: str, target: Any, sets: list[str]) -> Audit:
    recipe, source = _read(data, target, sets)
    dataset = dataset_for(recipe, source)
    announce(dataset)
    task, (examples, outputs) = task_of(dataset.outcome), _left_out(recipe, source, dataset)
    names = [dataset.names[row] if len(dataset.names) else f"row {row + 1}" for row in examples.rows.tolist()]
    scores, rivals = task.doubts(examples.y, outputs), _rivals(examples.y, _copies(dataset, examples))
    scores = np.where(rivals >= 0, (1 + scores) / 2, scores)  # One of the two is wrong for certain.
    order, suggested = np.argsort(-scores, kind="stable"), task.decide(outputs)
    columns = {
        "input": [names[place] for place in order],
        "label": list(map(task.caption, examples.y[order])),
        "suggested": list(map(task.caption, suggested[order])),
        "score": scores[order].round(4).tolist(),
        "disagreeing_copy": [names[place] if place >= 0 else "" for place in rivals[order]],
    }
    return Audit(columns, examples.take(order), dataset)
