"""Two classes: one sigmoid, and a threshold."""

from typing import ClassVar

import numpy as np

from zoo._utils.libraries import keras
from zoo.config.data import Threshold
from zoo.config.fit import Fit
from zoo.data.spec import DataSpec
from zoo.engine.objective import Objective, loss_name, make_objective, unsuited
from zoo.runs.card import Outcome, Scores
from zoo.surgery.layer_names import OUTPUT, Tensor
from zoo.tasks.base import Tuning
from zoo.tasks.chances import best_threshold, logit, per_class, sigmoid, threshold_by
from zoo.tasks.multiclass import Multiclass

RARE_SHARE = 0.25


def _second_class(y: Tensor, predicted: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
    if predicted.shape[-1] == 2:
        predicted = predicted[:, 1:] - predicted[:, :1] if objective.on_logits else predicted[:, 1:]
    return keras.ops.cast(y[:, None], "float32"), predicted


class Binary(Multiclass):
    name = "binary"
    metrics = (*Multiclass.metrics, "roc_auc", "pr_auc")
    plots: ClassVar[tuple[str, ...]] = ("roc", "confusion", "reliability")
    has_thresholds: ClassVar[bool] = True

    @property
    def positive(self) -> int:
        return 1 if self.outcome.positive is None else self.outcome.classes.index(self.outcome.positive)

    @property
    def summary(self) -> str:
        return f'2 classes, positive "{self.outcome.positive}"'

    @classmethod
    def logit_count(cls, outputs: int) -> int:
        return 1

    @classmethod
    def output(cls, logits: Tensor, spec: DataSpec) -> Tensor:
        layers = keras.layers
        if spec.outputs == 1:
            return layers.Activation("sigmoid", name=OUTPUT)(logits)
        # One sigmoid, but a column for each class, so that `classes[argmax]` is right for every classifier.
        second = layers.Activation("sigmoid", name="head_sigmoid")(logits)
        return layers.Concatenate(name=OUTPUT)([layers.Rescaling(-1.0, 1.0, name="head_complement")(second), second])

    @classmethod
    def objective(cls, fit: Fit, spec: DataSpec, has_logits: bool) -> Objective:
        name = loss_name(fit, "binary_crossentropy").replace("categorical_crossentropy", "binary_crossentropy")
        if "categorical" in name:
            raise unsuited(fit, cls.name)
        return make_objective(name, fit, _second_class, has_logits and name.startswith("binary"))

    def fitted(self, model: keras.Model, tuning: Tuning, rule: Threshold = "auto") -> Outcome:
        """By default one half, unless a class is rare. Then the threshold with the best F1 for the rare class."""
        y, outputs = tuning()
        if rule != "auto":
            return self.with_threshold(threshold_by(rule, y == self.positive, per_class(outputs)[:, self.positive]))
        rare, threshold = int(np.bincount(y, minlength=2).argmin()), 0.5
        if 0 < np.mean(y == rare) < RARE_SHARE:
            cut = best_threshold(y == rare, per_class(outputs)[:, rare], by_f1=True)
            threshold = cut if rare == self.positive else 1 - cut
        return self.with_threshold(threshold)

    def with_threshold(self, threshold: float) -> Outcome:
        return self.outcome.model_copy(update={"threshold": threshold})

    def headline(self, scores: Scores, y: np.ndarray) -> str:
        words, threshold = super().headline(scores, y), self.outcome.threshold
        if len(np.unique(y)) > 1:
            found = f"recall {scores['recall']:.1%} and precision {scores['precision']:.1%}"
            words += f', {found} for "{self.outcome.classes[self.positive]}"'
        return words + (f" at the threshold {threshold:.3g}" if threshold not in (None, 0.5) else "")

    def explained(self, outputs: np.ndarray) -> np.ndarray:
        return np.full(len(outputs), min(self.positive, outputs.shape[1] - 1))

    def linked(self, outputs: np.ndarray) -> np.ndarray:
        return logit(outputs[:, -1:])

    def unlinked(self, values: np.ndarray) -> np.ndarray:
        return per_class(sigmoid(values))[:, -self.width :]

    def _summed_up(self, occurs: np.ndarray) -> np.ndarray:
        return np.array([self.positive])

    def decide(self, outputs: np.ndarray) -> np.ndarray:
        if self.outcome.threshold is None:
            return super().decide(outputs)
        is_positive = per_class(outputs)[:, self.positive] >= self.outcome.threshold
        return np.where(is_positive, self.positive, 1 - self.positive)
