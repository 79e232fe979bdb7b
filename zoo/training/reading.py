"""Reading the data that a recipe asks for."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from zoo._utils.console import say
from zoo._utils.libraries import import_library, loading_keras
from zoo._utils.threads import beside
from zoo.config.recipe import Recipe
from zoo.data.examples import Dataset, Source
from zoo.data.memory import recall
from zoo.data.named.catalogue import NAMED, IdxSet
from zoo.data.request import Request
from zoo.data.sources import read_source
from zoo.data.splits import Fold
from zoo.errors import listing
from zoo.models.hooks import earlier_runs
from zoo.tasks import read_targets, task_named, task_of
from zoo.tasks.datasets import make_dataset
from zoo.training.checks import check_against_data

_MOST_COLUMNS_SHOWN = 100


def source_for(
    recipe: Recipe, arrays: Any = None, *, fingerprint: bool = True, on_free_core: Callable[[], None] = lambda: None
) -> Source:
    """`arrays` from Python take the place of the recipe's own source. `on_free_core` is called if one is left idle."""
    hint = next((run.card.input for run in earlier_runs(recipe)), None)
    request = Request(
        recipe.data,
        partial(read_targets, recipe.task),
        recipe.wants_images,
        hint=hint,
        fingerprint=fingerprint,
        meanwhile=loading_keras,
    )
    if arrays is None and recipe.data.source in NAMED:
        on_free_core()
    if arrays is None and isinstance(NAMED.get(recipe.data.source or ""), IdxSet):
        # Unpacking releases the interpreter's lock, so it costs nothing beside the import.
        return beside(partial(import_library, "keras"), partial(read_source, recipe.data.source, request))
    return read_source(recipe.data.source if arrays is None else arrays, request)


def dataset_for(recipe: Recipe, source: Source, fold: Fold | None = None) -> Dataset:
    task_named(source.targets.task).check(recipe.data, recipe.fits)
    known = [memory.trained_on for run in earlier_runs(recipe) if (memory := recall(run.path))]
    dataset = make_dataset(source, recipe.seeded_data, fold, sum(known[1:], known[0]) if known else None)
    check_against_data(recipe, dataset)
    if recipe.data.unlabelled:
        from zoo.data.images.unlabelled import with_unlabelled

        return with_unlabelled(dataset, Path(recipe.data.unlabelled).expanduser())
    return dataset


def announce(dataset: Dataset) -> None:
    outcome, described = dataset.outcome, dataset.input
    sizes = ", ".join(f"{count:,} {name}" for name, count in dataset.facts.examples.items())

    target = f" of {', '.join(outcome.targets)}" if described.kind == "table" else ""

    say(f"Data: {dataset.facts.source}: {sizes}. Input size {'x'.join(map(str, described.shape))}.")
    say(f"Task: {outcome.task}{target} ({task_of(outcome).summary}).")
    if dataset.origin and (classes := (dataset.singles or dataset).outcome.classes):
        say(f"Classes: {len(classes):,}, named after {dataset.origin} ({listing(classes, 6)}).")
    for column in described.columns[:_MOST_COLUMNS_SHOWN]:
        say(f"  {column.name}: {column.account}")
    if (others := len(described.columns) - _MOST_COLUMNS_SHOWN) > 0:
        say(f"  The report describes the other {others:,} columns.")
