"""Two inputs, which are of the same class or not. The pairs are drawn from labelled examples, or given in a file.

`fitting.py` loads the engine, so it is imported only by the methods that a training run calls.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from zoo._utils.libraries import keras
from zoo.config.data import Data, Threshold
from zoo.config.fit import Fit, Loss
from zoo.data.examples import UNUSED, Dataset, Examples, Source
from zoo.data.labels import ANSWERS
from zoo.data.splits import Fold
from zoo.data.targets import TargetColumns, Targets
from zoo.errors import ZooError
from zoo.runs.card import Outcome
from zoo.runs.evidence import EmbeddingMap
from zoo.surgery.layer_names import INPUTS
from zoo.surgery.towers import tower_parts
from zoo.tasks.base import Exercise, Tuning
from zoo.tasks.binary import Binary
from zoo.tasks.multiclass import trained_classes
from zoo.tasks.pairs.drawing import LEAST_HELD_OUT_PAIRS, can_pair, draw_pairs, drawn_pairs
from zoo.tasks.pairs.splitting import split_by_image

OUTCOME = Outcome(task="pairs", classes=["different", "same"], positive="same")


_ANSWERS = ANSWERS | {"different": 0, "same": 1}


class Pairs(Binary):
    name = "pairs"
    inputs = INPUTS
    plots = ("roc", "embeddings", "confusion")
    has_thresholds = False
    mistakes_title = "The hardest pairs"

    @classmethod
    def check(cls, settings: Data, fits: Sequence[Fit]) -> None:
        """It takes all keys."""

    @classmethod
    def read(cls, columns: TargetColumns) -> Targets:
        targets = super().read(columns)
        if columns.inputs == 1:
            return targets
        for answer in targets.classes:
            if answer.lower() not in _ANSWERS:
                raise ZooError(f'{columns.where}: the answer "{answer}" should be 1 (same) or 0 (different).')
        answers = np.array([_ANSWERS[answer.lower()] for answer in targets.classes], np.int32)
        return replace(targets, y=answers[targets.y], classes=OUTCOME.classes)

    @classmethod
    def split(cls, source: Source, settings: Data, fold: Fold | None) -> np.ndarray:
        are_given = source.rows is not None and source.rows.ndim == 2
        if are_given and settings.keep_copies_together and source.copies is not None:
            return split_by_image(source, source.copies, settings, fold)
        return super().split(source, settings, fold)

    @classmethod
    def settle(cls, source: Source, parts: np.ndarray, settings: Data, notes: list[str]) -> tuple[np.ndarray, Outcome]:
        """The classes are still those of the single examples, from which `arrange` draws the pairs."""
        y, classes = source.targets.y, source.targets.classes
        if source.rows is not None and source.rows.ndim == 2 and (unused := np.count_nonzero(parts == UNUSED)):
            notes.append(f"{unused:,} of the {len(parts):,} pairs are not used, so that no image is in two splits.")
        if settings.hold_out == "examples":
            y, classes = trained_classes(source, parts, notes)
        return y, Outcome(task=cls.name, classes=classes)

    def arrange(self, dataset: Dataset, settings: Data) -> Dataset:
        are_given = dataset.train.rows.ndim == 2
        return replace(dataset if are_given else drawn_pairs(dataset, settings), outcome=OUTCOME)

    def to_score(self, examples: Examples, targets: Targets) -> Examples:
        if examples.rows.ndim == 2:
            return examples
        if not can_pair(examples.y):
            raise ZooError("pairs need two classes, one with at least two examples.")
        return draw_pairs(examples, max(len(examples), LEAST_HELD_OUT_PAIRS), np.random.default_rng(0))

    @property
    def width(self) -> int:
        return 1

    @classmethod
    def of_foreign_model(cls, outputs: int, classes: list[str] | None, like: Outcome | None) -> Outcome:
        return super().of_foreign_model(outputs, classes or OUTCOME.classes, like).model_copy(update={"task": cls.name})

    def exercises(self, model: keras.Model, dataset: Dataset, fits: Sequence[Fit], seed: int) -> list[Exercise]:
        """The cosine classifier trains on single examples. A file of pairs has none, so there it is the usual loss."""
        from zoo.tasks.pairs import fitting

        classifier, exercises = None, []
        for fit in fits:
            if fit.loss.name != "cosine_classifier":
                exercises.append(Exercise(model, dataset, fit))
            elif not ((similarity := fitting.similarity_of(model)) and similarity.join == "cosine"):
                raise ZooError("the cosine_classifier loss needs shared towers joined by cosine.")
            elif dataset.singles is None:
                exercises.append(Exercise(model, dataset, fit.model_copy(update={"loss": Loss()})))
            else:
                classifier = classifier or fitting.cosine_classifier(model, dataset.singles, seed)
                exercises.append(fitting.on_single_examples(self, model, classifier, dataset, fit))
        return exercises

    def set_last_layer(self, model: keras.Model, dataset: Dataset, last: Exercise) -> None:
        from zoo.tasks.pairs import fitting

        fitting.set_threshold(model, dataset, last)

    def fitted(self, model: keras.Model, tuning: Tuning, rule: Threshold = "auto") -> Outcome:
        from zoo.tasks.pairs import fitting

        return self.outcome.model_copy(update={"threshold": 0.5, "similarity": fitting.similarity_of(model)})

    def embedding_map(self, model: keras.Model, dataset: Dataset, fit: Fit) -> EmbeddingMap | None:
        from zoo.tasks.pairs import fitting

        return fitting.embedding_map(model, dataset.singles, fit) if dataset.singles and tower_parts(model) else None

    def given(self, inputs: Any, other: Any) -> list[Any]:
        if other is None and isinstance(inputs, list | tuple) and len(inputs) == 2:
            return list(inputs)
        if other is None:
            raise ZooError("a pair model takes two inputs: predict(first, second), each one image or many.")
        return [inputs, other]

    def group_files(self, names: list[str]) -> Iterator[list[list[str]]]:
        """Files are taken two by two. A pair with an unreadable half is left out whole, so the rest stay paired."""
        if len(names) == 1 and names[0].lower().endswith((".csv", ".tsv")):
            from zoo.data.images.listings import listed_files

            names = listed_files(Path(names[0]), columns=2)
        if len(names) % 2 or any(Path(name).is_dir() for name in names):
            raise ZooError(
                f"a pair model compares files two by two, but the number of inputs is {len(names)}. Give an even "
                "number of files, or --gallery FOLDER to name each input after its nearest example."
            )
        for first, second in zip(names[::2], names[1::2], strict=True):
            yield [[first], [second]]
