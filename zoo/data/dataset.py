"""From a source to the splits that a run trains and is scored on."""

import zlib

import numpy as np

from zoo.data.examples import TEST, TRAIN, UNUSED, VALIDATION, Dataset, Encoded, Examples, Source
from zoo.data.splits import Fold, split
from zoo.errors import ZooError, listing, unknown
from zoo.recipe.data import Data
from zoo.runs.card import Outcome
from zoo.spec import DataSpec

_YES = ("1", "true", "yes", "y", "t", "positive", "same")


def _kept_rows(source: Source, settings: Data) -> np.ndarray:
    if not source.classes and (settings.classes or settings.per_class or settings.validation_per_class):
        raise ZooError("data.classes and data.per_class need classes, but this target is a number.")
    if not settings.classes:
        return np.ones(len(source.y), bool)
    for name in settings.classes:
        if name not in source.classes:
            raise unknown("class", name, source.classes, list_all=True)
    return np.isin(source.y, [source.classes.index(name) for name in settings.classes])


def _trained_classes(source: Source, parts: np.ndarray, notes: list[str]) -> tuple[np.ndarray, list[str]]:
    """Number the classes that training has. Examples of any other class are taken out, with an account."""
    in_use = np.bincount(source.y[parts != UNUSED], minlength=len(source.classes))
    trained = np.bincount(source.y[parts == TRAIN], minlength=len(source.classes)) > 0
    names = np.array(source.classes, object)
    if (lacking := (in_use > 0) & ~trained).any():
        notes.append(
            f"Training has no example of the class {listing(names[lacking])}, so the {in_use[lacking].sum():,} "
            "held-out examples of it are not scored, and the model cannot predict it."
        )
        parts[lacking[source.y]] = UNUSED
    if (single := trained & (in_use == 1)).any():
        notes.append(f"Only one example of the class {listing(names[single])}: it is trained on, but not scored.")
    if trained.sum() < 2:
        raise ZooError(f'{source.name} has only one class to train on, "{listing(names[trained])}". Add a second.')
    return (np.cumsum(trained, dtype=np.int32) - 1)[source.y], names[trained].tolist()


def _outcome(source: Source, classes: list[str], train_y: np.ndarray, settings: Data) -> Outcome:
    if not classes:
        return Outcome(task="regression", targets=source.targets)
    if len(classes) > 2 and (settings.task == "binary" or settings.positive):
        raise ZooError(f"a binary task needs two classes, but there are {len(classes)}: {listing(classes, 10)}.")
    if len(classes) > 2 or settings.task == "multiclass":
        return Outcome(task="multiclass", classes=classes, targets=source.targets)
    if settings.positive and settings.positive not in classes:
        raise unknown("positive class", settings.positive, classes, list_all=True)
    rarer = classes[int(np.mean(train_y) <= 0.5)]
    positive = settings.positive or next((name for name in classes if name.casefold() in _YES), rarer)
    return Outcome(task="binary", classes=classes, targets=source.targets, positive=positive)


def _spec(encoded: Encoded, outcome: Outcome, train_y: np.ndarray, settings: Data) -> DataSpec:
    shape = encoded.input.shape
    if outcome.task != "regression":
        return DataSpec(shape, len(outcome.classes), outcome.task, encoded.scale, encoded.offset)
    if not settings.standardize:
        return DataSpec(shape, train_y.shape[1], "regression", encoded.scale, encoded.offset)
    spread, mean = train_y.std(axis=0, dtype=np.float64), train_y.mean(axis=0, dtype=np.float64)
    units = tuple(np.where(spread > 0, spread, 1).tolist()), tuple(mean.tolist())
    return DataSpec(shape, train_y.shape[1], "regression", encoded.scale, encoded.offset, *units)


def make_dataset(source: Source, settings: Data, seed: int, fold: Fold | None = None) -> Dataset:
    parts = split(source, settings, seed, _kept_rows(source, settings), fold)
    if not (parts == TRAIN).any():
        raise ZooError(f"{source.name} has no examples to train on.")
    y, classes, notes = source.y, source.classes, list(source.notes)
    if classes and settings.hold_out == "examples":
        y, classes = _trained_classes(source, parts, notes)
    rows = [np.flatnonzero(parts == part).astype(np.int32) for part in (TRAIN, VALIDATION, TEST)]
    encoded = source.encode(rows[0])
    train, validation, test = (
        Examples(encoded.x, each if source.pairs is None else source.pairs[each], y[each]) for each in rows
    )
    outcome = _outcome(source, classes, train.y, settings)
    facts = {
        "source": source.name,
        "fingerprint": source.fingerprint,
        "credit": source.credit,
        "examples": {"train": len(train), "validation": len(validation), "test": len(test)},
        "splits": {"validation": zlib.crc32(rows[1].data), "test": zlib.crc32(rows[2].data)},
        "left_out": len(source.left_out),
    }
    spec = _spec(encoded, outcome, train.y, settings)
    notes += encoded.notes
    if source.left_out:
        name, reason = source.left_out[0]
        notes.append(f"{len(source.left_out):,} left out, and listed in left_out.csv. The first is {name}: {reason}.")
    return Dataset(train, validation, test, spec, encoded.input, outcome, facts, notes, source.left_out, source.names)
