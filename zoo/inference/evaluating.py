"""Scoring a saved model on labelled data."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from zoo.console import say
from zoo.data.dataset import make_dataset
from zoo.data.disk import READ_BYTES
from zoo.data.examples import TEST, Examples, Source
from zoo.data.named import NAMED
from zoo.data.pairs import LEAST_HELD_OUT_PAIRS, as_pairs, can_pair, draw_pairs
from zoo.data.request import Request
from zoo.data.sources import read_source
from zoo.errors import ZooError, listing
from zoo.inference.predictor import Predictor
from zoo.recipe.data import Data
from zoo.recipe.loading import recorded_data
from zoo.runs.card import Card
from zoo.scores import card_metrics, score


def _in_models_classes(examples: Examples, source: Source, card: Card) -> Examples:
    """Classes are matched by name, or by number where the data has only numbers and the model has names."""
    numbers = {name: number for number, name in enumerate(card.classes)}
    if not numbers.keys() & set(source.classes) and not any(name.isdigit() for name in numbers):
        numbers = {str(number): number for number in numbers.values()}
    y = np.array([numbers.get(name, -1) for name in source.classes], np.int32)[examples.y]
    strangers = listing(source.classes[index] for index in np.unique(examples.y[y < 0]))
    if (y < 0).all():
        raise ZooError(f"the data's classes ({strangers}) are not the model's ({listing(card.classes)}).")
    if strangers:
        say(f"Not scored: {np.sum(y < 0):,} examples of classes that the model does not know: {strangers}.")
    return replace(examples, y=y).take(y >= 0)


def _examples_to_score(source: Source, settings: Data, card: Card) -> tuple[str, Examples]:
    if source.fingerprint == card.data.get("fingerprint"):
        dataset = make_dataset(source, settings, settings.seed or 0)
        dataset = as_pairs(dataset, settings, settings.seed or 0) if card.input.pair else dataset
        name = next(name for name in ("test", "validation", "train") if len(getattr(dataset, name)))
        return f"the {name} split", getattr(dataset, name)
    has_test = source.parts is not None and (source.parts == TEST).any()
    rows = np.flatnonzero(source.parts == TEST) if has_test else np.arange(len(source.y))
    examples = Examples(source.encode(rows).x, rows if source.pairs is None else source.pairs[rows], source.y[rows])
    if card.input.pair and source.pairs is None:
        if not (source.classes and can_pair(examples.y)):
            raise ZooError(f"{source.name}: pairs need two classes, one with at least two examples.")
        examples = draw_pairs(examples, max(len(examples), LEAST_HELD_OUT_PAIRS), np.random.default_rng(0))
    elif card.classes:
        examples = _in_models_classes(examples, source, card)
    return "the test split" if has_test else "all", examples


def evaluate(model: str | Path, data: Any = None, *, target: Any = None) -> dict[str, float]:
    """The model's scores on `data`: on the split that it never trained on, or on all of new data.

    Without `data`, a named data set is read again. A path that the run names is never opened unasked, so such
    a run gives the scores in its card.

        zoo.evaluate("runs/images", "more_photos/")["accuracy"]
    """
    predictor = Predictor(model)
    card, settings = predictor.card, recorded_data(predictor.folder)
    if data is None and settings.source not in NAMED:
        if not (split := next((name for name in ("test", "validation") if card.metrics.get(name)), None)):
            raise ZooError(f"{model} has no scores of its own. Give labelled data with --data.")
        say(f"These are the {split} scores in the run's card. To measure anew, give --data.")
        return card.metrics[split]
    if target is not None:
        settings = Data.model_validate(settings.model_dump() | {"target": target})
    source = read_source(settings.source if data is None else data, Request(settings, like=card))
    which, examples = _examples_to_score(source, settings, card)
    for name, reason in source.left_out[:20]:
        say(f"Left out {name}: {reason}.")
    say(
        f"Scoring {len(examples):,} examples, {which} of {source.name}."
        + (f" {len(source.left_out):,} left out." if source.left_out else "")
    )
    pieces = (batch.x for batch in examples.batches(max(1, READ_BYTES // examples.row_bytes)))
    outputs = np.concatenate([predictor.network(*(x.swapaxes(0, 1) if card.input.pair else [x])) for x in pieces])
    return score(examples.y, outputs, card, card_metrics(card))
