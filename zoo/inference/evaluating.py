"""Scoring a saved model on labelled data."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from zoo._utils.console import say
from zoo.config.data import Data
from zoo.config.loading import recorded_data
from zoo.data.disk import READ_BYTES
from zoo.data.examples import TEST, Examples, Source
from zoo.data.named.catalogue import NAMED
from zoo.data.request import Request
from zoo.data.sources import read_source
from zoo.errors import ZooError
from zoo.inference.predictor import Predictor
from zoo.runs.card import Card
from zoo.tasks import read_targets, task_of
from zoo.tasks.datasets import make_dataset


def read_for(card: Card, data: Any, settings: Data) -> Source:
    """Labelled data, prepared as a trained model takes it."""
    return read_source(data, Request(settings, partial(read_targets, card.task), like=card))


def _examples_to_score(source: Source, settings: Data, card: Card) -> tuple[str, Examples]:
    if source.fingerprint == card.data.fingerprint:
        dataset = make_dataset(source, settings)
        name, examples = list(({"train": dataset.train} | dataset.held_out).items())[-1]
        return f"the {name} split", examples
    has_test = source.parts is not None and (source.parts == TEST).any()
    chosen = np.flatnonzero(source.parts == TEST) if has_test else np.arange(len(source))
    examples = source.examples(source.encode(chosen), chosen, source.targets.y)
    return "the test split" if has_test else "all", task_of(card).to_score(examples, source.targets)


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
    source = read_for(card, settings.source if data is None else data, settings)
    which, examples = _examples_to_score(source, settings, card)
    for name, reason in source.left_out[:20]:
        say(f"Left out {name}: {reason}.")
    say(
        f"Scoring {len(examples):,} examples, {which} of {source.name}."
        + (f" {len(source.left_out):,} left out." if source.left_out else "")
    )
    batches = examples.batches(max(1, READ_BYTES // examples.row_bytes))
    outputs = np.concatenate([predictor.network(*batch.inputs) for batch in batches])
    return predictor.task.score(examples.y, outputs, predictor.task.metrics)
