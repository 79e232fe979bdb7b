"""Any number of tags for each example: one sigmoid and one threshold a tag."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from zoo._utils.console import say
from zoo._utils.libraries import keras
from zoo.config.data import Data, Threshold
from zoo.config.fit import Fit
from zoo.data.examples import TRAIN, Examples, Source
from zoo.data.labels import ANSWERS, check_class_count, in_natural_order
from zoo.data.spec import DataSpec
from zoo.data.targets import TargetColumns, Targets
from zoo.engine.objective import Objective, loss_name, make_objective, unsuited
from zoo.errors import ZooError, listing
from zoo.runs.card import Outcome, Scores
from zoo.runs.evidence import Evidence
from zoo.surgery.layer_names import Tensor
from zoo.tasks.base import Columns, Measures, Task, Tuning, class_names, rounded
from zoo.tasks.chances import area, calibration_error, logit, precision_recall_f1, sigmoid, threshold_by

LEAST_FOR_A_THRESHOLD = 3
"""With fewer validation examples that have a tag, or that lack it, its threshold stays one half."""


def _tags_in(text: str) -> list[str]:
    return [tag.strip() for tag in re.split("[|;]", text) if tag.strip()]


def _from_joined(columns: TargetColumns) -> tuple[np.ndarray, list[str]]:
    """An empty cell has no tags. Tags that differ only in letter case are one."""
    codes, texts = columns.texts(0)
    spelled = {tag.casefold(): tag for text in reversed(texts) for tag in _tags_in(text)}
    check_class_count(len(spelled), columns.where)
    tags = in_natural_order(spelled.values())
    places = {tag.casefold(): place for place, tag in enumerate(tags)}
    flags = np.zeros((len(texts), len(tags)), np.float32)
    for row, text in enumerate(texts):
        flags[row, [places[tag.casefold()] for tag in _tags_in(text)]] = 1
    return flags[codes], tags


def _from_flags(columns: TargetColumns) -> tuple[np.ndarray, list[str]]:
    """An empty cell is unknown, unless the columns never say no: then it is how they say it."""
    tags, found = columns.names or [str(place) for place in range(columns.width)], []
    for place, tag in enumerate(tags):
        codes, texts = columns.texts(place)
        if odd := [text for text in texts if text and text.lower() not in ANSWERS]:
            raise ZooError(f'{columns.where}: the tag "{tag}" has the value "{odd[0]}", but should be 0 or 1.')
        found.append(np.array([ANSWERS.get(text.lower(), np.nan) for text in texts], np.float32)[codes])
    y = np.stack(found, axis=1)
    return y if (y == 0).any() else np.nan_to_num(y), tags


def _as_they_are(y: Tensor, predicted: Tensor, _objective: Objective) -> tuple[Tensor, Tensor]:
    return y, predicted


class Multilabel(Task):
    name = "multilabel"
    activation = "sigmoid"
    metrics = ("mean_average_precision", "micro_f1", "macro_f1", "exact_match", "log_loss")
    other_metrics = ("calibration_error",)
    plots = ("reliability",)
    has_thresholds = True

    @classmethod
    def recognizes(cls, columns: TargetColumns) -> bool:
        """Several columns of 0 and 1, or one in which the same word stands at different places among the marks."""
        if columns.are_classes:
            return False
        if columns.width > 1:
            return all(text.lower() in ANSWERS for place in range(columns.width) for text in columns.sample(place))
        if not (joined := [text for text in columns.sample(0) if len(_tags_in(text)) > 1]):
            return False
        places = defaultdict(set)
        for text in columns.sample(0):
            for place, tag in enumerate(_tags_in(text.casefold())):
                places[tag].add(place)
        if all(len(each) == 1 for each in places.values()):
            columns.refuse_names()
            raise ZooError(
                f'{columns.where}: the target "{joined[0]}" could be several tags, or the name of one class. '
                "Say which: --set data.task=multilabel, or --set data.task=multiclass."
            )
        return True

    @classmethod
    def read(cls, columns: TargetColumns) -> Targets:
        y, tags = _from_flags(columns) if columns.width > 1 else _from_joined(columns)
        if len(tags) < 2:
            raise ZooError(f"{columns.where} has fewer than two tags. One tag is a binary task.")
        y[list(columns.non_examples)] = np.nan
        return Targets(task=cls.name, y=y, classes=tags, names=columns.names, present=~np.isnan(y).any(axis=1))

    @classmethod
    def strata(cls, y: np.ndarray) -> np.ndarray:
        """Each example's rarest tag, so that every split gets its share of the rare ones."""
        rarity = np.argsort(np.argsort(-y.sum(axis=0), kind="stable")).astype(np.int16) + 1
        return ((y > 0) * rarity).max(axis=1)

    @classmethod
    def settle(cls, source: Source, parts: np.ndarray, settings: Data, notes: list[str]) -> tuple[np.ndarray, Outcome]:
        y, tags = source.targets.y, source.targets.classes
        shares = y[parts == TRAIN].mean(axis=0)
        if constant := [tag for tag, share in zip(tags, shares, strict=True) if share in (0, 1)]:
            notes.append(f"All training examples agree on the tag {listing(constant)}, so it cannot be learned.")
        return y, Outcome(task=cls.name, classes=tags, targets=source.targets.names)

    def to_score(self, examples: Examples, targets: Targets) -> Examples:
        """Tags are matched by name, or by place where the data has no names. One that the data never gives is 0."""
        if not targets.names and targets.classes == [str(place) for place in range(self.width)]:
            return examples
        theirs = {tag.casefold(): place for place, tag in enumerate(targets.classes)}
        places = [theirs.pop(tag.casefold(), -1) for tag in self.outcome.classes]
        if max(places) < 0:
            raise ZooError(
                f"the data's tags ({listing(theirs)}) are not the model's ({listing(self.outcome.classes)})."
            )
        if theirs:
            say(f"Not scored: the tag {listing(theirs)}, which the model does not know.")
        return replace(examples, y=np.pad(examples.y, [(0, 0), (0, 1)])[:, places])

    @property
    def summary(self) -> str:
        return f"{self.width} tags: {listing(self.outcome.classes, 10)}"

    @classmethod
    def objective(cls, fit: Fit, spec: DataSpec, has_logits: bool) -> Objective:
        name = loss_name(fit, "binary_crossentropy")
        if "categorical" in name or "divergence" in name:
            raise unsuited(fit, cls.name)
        return make_objective(name, fit, _as_they_are, has_logits)

    @classmethod
    def stock_loss(cls, outputs: int) -> str:
        return "binary_crossentropy"

    @classmethod
    def of_foreign_model(cls, outputs: int, classes: list[str] | None, like: Outcome | None) -> Outcome:
        return Outcome(task=cls.name, classes=class_names(outputs, classes, like), thresholds=[0.5] * outputs)

    def fitted(self, model: keras.Model, tuning: Tuning, rule: Threshold = "auto") -> Outcome:
        """By default, each tag's threshold with the best F1."""
        (y, outputs), thresholds = tuning(), [0.5] * self.width
        for place, has_tag in enumerate(y.T > 0):
            if rule != "auto" or min(has_tag.sum(), (~has_tag).sum()) >= LEAST_FOR_A_THRESHOLD:
                thresholds[place] = threshold_by(rule, has_tag, outputs[:, place])
        return self.outcome.model_copy(update={"thresholds": thresholds})

    def with_threshold(self, threshold: float) -> Outcome:
        return self.outcome.model_copy(update={"thresholds": [threshold] * self.width})

    def claims(self, y: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return outputs.ravel(), y.ravel() > 0

    def linked(self, outputs: np.ndarray) -> np.ndarray:
        return logit(outputs)

    def unlinked(self, values: np.ndarray) -> np.ndarray:
        return sigmoid(values)

    def losses(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return -np.log(np.maximum(np.where(y > 0, outputs, 1 - outputs), 1e-15), dtype=np.float64).mean(axis=1)

    def measures(self, y: np.ndarray, outputs: np.ndarray) -> Measures:
        """A mean over tags leaves out those that these examples say nothing about."""
        true, said = y > 0, self.decide(outputs)
        counts = np.array([(true & said).sum(axis=0), true.sum(axis=0), said.sum(axis=0)])
        present, occurs = np.flatnonzero(counts[1]), np.flatnonzero(counts[1] + counts[2])

        def mean(values: Any) -> float:
            return float(np.mean(values)) if len(values) else np.nan

        return {
            "mean_average_precision": lambda: mean(
                [_average_precision(y, outputs, place) for place in present.tolist()]
            ),
            "micro_f1": lambda: float(precision_recall_f1(*counts.sum(axis=1))["f1"]),
            "macro_f1": lambda: mean(precision_recall_f1(*counts)["f1"][occurs]),
            "calibration_error": lambda: calibration_error(*self.claims(y, outputs)),
            "exact_match": lambda: mean((true == said).all(axis=1)),
            "log_loss": lambda: self.losses(y, outputs).mean(),
        }

    def baseline(self, train_y: np.ndarray, y: np.ndarray) -> Scores:
        """A guess has a tag's share of the examples as its average precision."""
        shares = y.mean(axis=0)
        return {"guess_average_precision": float(shares[shares > 0].mean())} if shares.any() else {}

    def beats_guessing(self, scores: Scores) -> bool:
        return scores.get("mean_average_precision", 1) > scores.get("guess_average_precision", 0) + 0.01

    def headline(self, scores: Scores, y: np.ndarray) -> str:
        if "mean_average_precision" not in scores:
            return "no example has a tag"
        return f"mean average precision {scores['mean_average_precision']:.3f}, micro F1 {scores['micro_f1']:.3f}"

    def decide(self, outputs: np.ndarray) -> np.ndarray:
        return outputs >= np.array(self.outcome.thresholds or 0.5)

    def _tags(self, flags: np.ndarray) -> list[str]:
        return [self.outcome.classes[place] for place in np.flatnonzero(flags)]

    def classify(self, outputs: np.ndarray) -> list[Any]:
        return list(map(self._tags, self.decide(outputs)))

    def _confidence(self, outputs: np.ndarray) -> np.ndarray:
        """The model's probability of each of its answers, yes or no."""
        return np.where(self.decide(outputs), outputs, 1 - outputs)

    def columns(self, outputs: np.ndarray, top: int = 1, probabilities: bool = False) -> Columns:
        """`confidence` is that of the least certain tag. With `top`, the likeliest tags follow, given or not."""
        columns: Columns = {"prediction": ["|".join(tags) for tags in self.classify(outputs)]}
        columns["confidence"] = rounded(self._confidence(outputs).min(axis=1))
        ranked = np.argsort(-outputs, axis=1, kind="stable")[:, : top if top > 1 else 0]
        for place, choices in enumerate(ranked.T, 1):
            columns[f"tag_{place}"] = [self.outcome.classes[index] for index in choices]
            columns[f"confidence_{place}"] = rounded(outputs[np.arange(len(outputs)), choices])
        return columns | (self.probability_columns(outputs) if probabilities else {})

    def caption(self, y: Any) -> str:
        return "|".join(self._tags(y)) or "no tag"

    def confidence_in_mistakes(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return (self._confidence(outputs) * (self.decide(outputs) != y)).max(axis=1)

    def doubts(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return np.abs(outputs - y).max(axis=1).astype(np.float64)

    def table(self, evidence: Evidence) -> list[dict[str, str]]:
        assert evidence.points
        true, said, (y, outputs) = evidence.y > 0, evidence.predicted, (evidence.points.y, evidence.points.outputs)
        figures = precision_recall_f1((true & said).sum(axis=0), true.sum(axis=0), said.sum(axis=0))
        return [
            {"tag": tag, "examples": f"{true[:, k].sum():,}", "threshold": f"{self.outcome.thresholds[k]:.3f}"}
            | {heading: f"{figures[heading.lower()][k]:.1%}" for heading in ("precision", "recall", "F1")}
            | {"average precision": f"{_average_precision(y, outputs, k):.3f}" if y[:, k].any() else ""}
            for k, tag in enumerate(self.outcome.classes)
        ]


def _average_precision(y: np.ndarray, outputs: np.ndarray, place: int) -> float:
    return area("average_precision_score", y[:, place], outputs[:, place])
