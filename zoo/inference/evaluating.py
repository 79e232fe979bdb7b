"""Scoring a saved model on labelled data."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from zoo._utils.console import say
from zoo._utils.names import RECIPE
from zoo.config.data import Data
from zoo.config.loading import recorded_data
from zoo.data.disk import READ_BYTES
from zoo.data.examples import TEST, Examples, Source
from zoo.data.memory import Memory, recall
from zoo.data.named.catalogue import NAMED
from zoo.data.request import Request
from zoo.data.sources import read_source
from zoo.errors import ZooError
from zoo.inference.predictor import Predictor
from zoo.runs.card import Card
from zoo.tasks import read_targets, task_of
from zoo.tasks.datasets import make_dataset


def read_for(card: Card, data: Any, settings: Data, task: str | None = None) -> Source:
    """Labelled data, prepared as a trained model takes it."""
    return read_source(data, Request(settings, partial(read_targets, task or card.task), like=card))


def _own_held_out(source: Source, settings: Data, card: Card, memory: Memory | None) -> tuple[str, Examples]:
    """The split that the run's result is from. Without a memory it is made again, and checked against the card."""
    split = memory.split if memory else next((name for name in ("test", "validation") if name in card.metrics), None)
    if not split:
        raise ZooError(f"the model may have trained on all of {source.name}. Give other data to score it on.")
    if memory:
        return f"the {split} split", Examples(source.encode(memory.rows).x, memory.rows, memory.y)
    dataset = make_dataset(source, settings)
    if dataset.facts.splits[split] != card.data.splits.get(split):
        raise ZooError(
            f"the model was trained on {source.name}, but its {RECIPE} is missing or changed, so the examples "
            "that it never saw cannot be told. Restore that file, or give other data."
        )
    return f"the {split} split", dataset.held_out[split]


def _unseen(source: Source, card: Card, memory: Memory | None, is_file: bool) -> tuple[str, Examples]:
    """The data's own test split, or else all of it, less what the model trained on."""
    is_test = np.zeros(len(source), bool) if source.parts is None else source.parts == TEST
    wanted = is_test if is_test.any() else ~is_test
    if memory and source.identities:
        seen = wanted & source.of_inputs(source.identities.among(memory.trained_on)).any(axis=1)
        if seen.sum() == wanted.sum():
            raise ZooError(f"the model trained on all {seen.sum():,} examples of {source.name}. Give other data.")
        if seen.any():
            say(f"Left out {seen.sum():,} examples that the model trained on, or that are copies of such.")
        wanted = wanted & ~seen
    elif card.data.source not in ("", *NAMED) or is_file:
        say("This model does not record what it trained on. Any such examples in the data flatter the scores.")
    chosen = np.flatnonzero(wanted)
    examples = source.examples(source.encode(chosen), chosen, source.targets.y)
    return "the test split" if is_test.any() else "all", task_of(card).to_score(examples, source.targets)


def evaluate(model: str | Path, data: Any = None, *, target: Any = None) -> dict[str, float]:
    """The model's scores on `data`: on its own test split, or on the examples that it never trained on.

    Without `data`, a named data set is read again. A path that the run names is never opened unasked, so such
    a run gives the scores in its card.

        zoo.evaluate("runs/images", "more_photos/")["accuracy"]
    """
    predictor = Predictor(model)
    card, settings = predictor.card, recorded_data(predictor.folder)
    if data is None and card.data.source not in NAMED:
        if not (split := card.result_split):
            raise ZooError(f"{model} has no scores of its own. Give labelled data with --data.")
        say(f"These are the {split} scores in the run's card. To measure anew, give --data.")
        return card.metrics[split]
    if data is not None and card.format_version > 1:
        settings = settings.model_copy(update={"classes_from": "auto"})  # Other data may be laid out in another way.
    if target is not None:
        settings = Data.model_validate(settings.model_dump() | {"target": target})
    source = read_for(card, card.data.source if data is None else data, settings)
    memory, is_own = recall(predictor.folder), source.fingerprint == card.data.fingerprint
    which, examples = (
        _own_held_out(source, settings, card, memory)
        if is_own
        else _unseen(source, card, memory, predictor.folder.is_file())
    )
    for name, reason in source.left_out[:20]:
        say(f"Left out {name}: {reason}.")
    say(
        f"Scoring {len(examples):,} examples, {which} of {source.name}."
        + (f" {len(source.left_out):,} left out." if source.left_out else "")
    )
    batches = examples.batches(max(1, READ_BYTES // examples.row_bytes))
    outputs = np.concatenate([predictor.network(*batch.inputs) for batch in batches])
    return predictor.task.score(examples.y, outputs, predictor.task.metrics)
