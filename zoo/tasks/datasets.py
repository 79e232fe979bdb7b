"""From a source to the splits that a run trains and is scored on, with its task deciding what differs."""

import zlib

import numpy as np

from zoo.config.data import Data
from zoo.data.examples import TEST, TRAIN, UNUSED, VALIDATION, Dataset, Source
from zoo.data.identities import Identities
from zoo.data.spec import DataSpec
from zoo.data.splits import Fold
from zoo.errors import ZooError
from zoo.runs.card import DataFacts
from zoo.tasks import task_named, task_of


def _take_out(parts: np.ndarray, leaks: np.ndarray | np.bool_, why: str, notes: list[str]) -> None:
    if (leaked := leaks & ((parts == VALIDATION) | (parts == TEST))).any():
        parts[leaked] = UNUSED
        notes.append(f"{leaked.sum():,} held-out examples are not scored, because {why}.")


def _stop_leaks(source: Source, parts: np.ndarray, settings: Data, known: Identities | None, notes: list[str]) -> None:
    """Splits that the data came with, or that follow time, may part copies. And an earlier run had its own splits."""
    if settings.keep_copies_together and source.copies is not None:
        copies = source.of_inputs(source.copies)
        _take_out(
            parts,
            np.isin(copies, copies[parts == TRAIN]).any(axis=1),
            "training has their inputs or copies of them",
            notes,
        )
    if known and source.identities:
        seen = source.of_inputs(source.identities.among(known)).any(axis=1)
        _take_out(parts, seen, "a model that this one is made from was trained on them", notes)


def _is_split_at_random(source: Source, settings: Data) -> bool:
    is_given = source.parts is not None and bool((source.parts == VALIDATION).any())
    is_stated = settings.time or settings.group or settings.per_class or settings.train_on != "train"
    return not (is_given or is_stated) and (settings.validation_from, settings.hold_out) == ("random", "examples")


def make_dataset(source: Source, settings: Data, fold: Fold | None = None, known: Identities | None = None) -> Dataset:
    """`known` is what the runs that the model starts from were trained on."""
    kind, notes = task_named(source.targets.task), list(source.notes)
    parts = kind.split(source, settings, fold)
    if not (parts == TRAIN).any():
        raise ZooError(f"{source.name} has no examples to train on.")
    _stop_leaks(source, parts, settings, known, notes)
    y, outcome = kind.settle(source, parts, settings, notes)
    train, validation, test = (np.flatnonzero(parts == part).astype(np.int32) for part in (TRAIN, VALIDATION, TEST))
    encoded, task = source.encode(train), task_of(outcome)
    notes += encoded.notes
    if source.left_out:
        name, reason = source.left_out[0]
        notes.append(f"{len(source.left_out):,} left out, and listed in left_out.csv. The first is {name}: {reason}.")
    examples = source.examples(encoded, train, y)
    own = source.identities and source.identities.take(
        examples.rows if source.rows is None else np.unique(examples.rows)
    )
    dataset = Dataset(
        train=examples,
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
        origin=source.origin,
        trained_on=own + known if own and known else own or known,
        identities=source.identities,
        copies=source.copies,
        is_split_at_random=_is_split_at_random(source, settings) and not fold,
    )
    return task.arrange(dataset, settings)
