"""From a source to the splits that a run trains and is scored on, with its task deciding what differs."""

import zlib

import numpy as np

from zoo.config.data import Data
from zoo.data.examples import TEST, TRAIN, VALIDATION, Dataset, Source
from zoo.data.spec import DataSpec
from zoo.data.splits import Fold
from zoo.errors import ZooError
from zoo.runs.card import DataFacts
from zoo.tasks import task_named, task_of


def make_dataset(source: Source, settings: Data, fold: Fold | None = None) -> Dataset:
    kind, notes = task_named(source.targets.task), list(source.notes)
    parts = kind.split(source, settings, fold)
    if not (parts == TRAIN).any():
        raise ZooError(f"{source.name} has no examples to train on.")
    y, outcome = kind.settle(source, parts, settings, notes)
    train, validation, test = (np.flatnonzero(parts == part).astype(np.int32) for part in (TRAIN, VALIDATION, TEST))
    encoded, task = source.encode(train), task_of(outcome)
    notes += encoded.notes
    if source.left_out:
        name, reason = source.left_out[0]
        notes.append(f"{len(source.left_out):,} left out, and listed in left_out.csv. The first is {name}: {reason}.")
    dataset = Dataset(
        train=source.examples(encoded, train, y),
        validation=source.examples(encoded, validation, y),
        test=source.examples(encoded, test, y),
        spec=DataSpec(encoded.input.shape, task.width, task.name, encoded.scale, encoded.offset),
        input=encoded.input,
        outcome=outcome,
        facts=DataFacts(
            source=source.name,
            fingerprint=source.fingerprint,
            credit=source.credit,
            examples={"train": len(train), "validation": len(validation), "test": len(test)},
            splits={"validation": zlib.crc32(validation.data), "test": zlib.crc32(test.data)},
            left_out=len(source.left_out),
        ),
        notes=notes,
        left_out=source.left_out,
        names=source.names,
    )
    return task.arrange(dataset, settings)
