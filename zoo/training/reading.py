"""Reading the data that a recipe asks for."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from zoo.artifacts.opening import is_model_file
from zoo.backend import import_library
from zoo.console import say
from zoo.data.dataset import make_dataset
from zoo.data.examples import Dataset, Source
from zoo.data.named import NAMED, IdxSet
from zoo.data.pairs import as_pairs
from zoo.data.request import Request
from zoo.data.sources import read_source
from zoo.data.splits import Fold
from zoo.errors import ZooError
from zoo.models.transfer import is_backbone
from zoo.recipe.schema import Recipe
from zoo.runs.folder import open_run
from zoo.training.checks import check_against_data


def source_for(recipe: Recipe, arrays: Any = None, *, fingerprint: bool = True) -> Source:
    """`arrays` from Python take the place of the recipe's own source."""
    start = next((table["source"] for table in recipe.models if table["builder"] == "transfer"), None)
    has_card = start and start != "auto" and not is_backbone(start) and not is_model_file(start)
    hint = open_run(start)[1].input if start and has_card else None
    request = Request(recipe.data, recipe.wants_images, hint=hint, fingerprint=fingerprint)
    if arrays is None and isinstance(NAMED.get(recipe.data.source or ""), IdxSet):
        # Unpacking releases the interpreter's lock, so it costs nothing beside the import.
        with ThreadPoolExecutor(1) as pool:
            reading = pool.submit(read_source, recipe.data.source, request)
            import_library("keras")
            return reading.result()
    return read_source(recipe.data.source if arrays is None else arrays, request)


def dataset_for(recipe: Recipe, source: Source, fold: Fold | None = None) -> Dataset:
    dataset = make_dataset(source, recipe.data, recipe.split_seed, fold)
    if recipe.wants_pairs:
        dataset = as_pairs(dataset, recipe.data, recipe.split_seed)
    elif source.pairs is not None:
        raise ZooError(f'{source.name} lists pairs, which need the two_tower builder. Use the recipe "pairs".')
    check_against_data(recipe, dataset)
    return dataset


def announce(dataset: Dataset) -> None:
    outcome, described = dataset.outcome, dataset.input
    sizes = ", ".join(f"{count:,} {name}" for name, count in dataset.facts["examples"].items())
    what = f"{len(outcome.classes)} classes" if outcome.classes else f"{len(outcome.targets)} to predict"
    target = f" of {', '.join(outcome.targets)}" if described.kind == "table" else ""
    positive = f', positive "{outcome.positive}"' if outcome.positive else ""
    say(f"Data: {dataset.facts['source']}: {sizes}. Input size {'x'.join(map(str, described.shape))}.")
    say(f"Task: {outcome.task}{target} ({what}{positive}).")
    for column in described.columns:
        say(f"  {column.name}: {column.account}")
