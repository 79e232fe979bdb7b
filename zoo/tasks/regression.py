"""One number for each example, or several."""

from dataclasses import replace
from typing import Any

import numpy as np

from zoo._utils.libraries import keras
from zoo.config.data import Data
from zoo.config.fit import Fit
from zoo.data.examples import Dataset, Source
from zoo.data.spec import DataSpec, rescaled
from zoo.data.targets import TargetColumns, Targets
from zoo.engine.objective import Objective, loss_name, make_objective, unsuited
from zoo.errors import ZooError
from zoo.runs.card import Outcome, Scores
from zoo.surgery.layer_names import OUTPUT, Tensor
from zoo.tasks.base import Columns, Measures, Task

MOST_NUMERIC_CLASSES = 20
_REACH, _SKEWED, _SHARP_BEND = 2, 1.0, 20


def _numbers_are_classes(values: np.ndarray) -> bool:
    """A few whole numbers that repeat are classes. So is 0, 1, 2, ... when every one of them is common."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= 2:
        return True
    if (distinct != np.round(distinct)).any() or len(distinct) > len(values) / 3:
        return False
    counted_off = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
    return len(distinct) <= MOST_NUMERIC_CLASSES or bool(counted_off and counts.min() * 3 >= counts.max())


def _numbered(count: int) -> list[str]:
    return [f"y{index + 1}" for index in range(count)]


def _in_standard_units(y: Tensor, predicted: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
    """So that one rate suits every target, and several targets count alike."""
    return keras.ops.divide(y, objective.units), keras.ops.divide(predicted, objective.units)


def _as_rates(y: Tensor, predicted: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
    """The Poisson loss takes the log of a prediction, so one that is near or below zero is bent up."""
    y, predicted = _in_standard_units(y, predicted, objective)
    return y, keras.ops.softplus(_SHARP_BEND * predicted) / _SHARP_BEND


class Regression(Task):
    name = "regression"
    activation = "linear"
    metrics = ("rmse", "mae", "r2")
    other_metrics = ("mse",)
    loss_metric = "mse"
    sums_logits = False
    plots = ("residuals",)
    has_intervals = True
    mistakes_title = "The largest errors"

    @classmethod
    def recognizes(cls, columns: TargetColumns) -> bool:
        if columns.are_classes or not (columns.width > 1 or columns.are_numbers):
            return False
        return columns.width > 1 or not _numbers_are_classes(columns.numbers[~np.isnan(columns.numbers)])

    @classmethod
    def read(cls, columns: TargetColumns) -> Targets:
        y, names = columns.numbers, columns.names or _numbered(columns.width)
        return Targets(task=cls.name, y=y, classes=[], names=names, present=~np.isnan(y).any(axis=1))

    @classmethod
    def settle(cls, source: Source, parts: np.ndarray, settings: Data, notes: list[str]) -> tuple[np.ndarray, Outcome]:
        return source.targets.y, Outcome(task=cls.name, targets=source.targets.names)

    def arrange(self, dataset: Dataset, settings: Data) -> Dataset:
        if not settings.standardize:
            return dataset
        spread, mean = dataset.train.y.std(axis=0, dtype=np.float64), dataset.train.y.mean(axis=0, dtype=np.float64)
        scale, offset = tuple(np.where(spread > 0, spread, 1).tolist()), tuple(mean.tolist())
        return replace(dataset, spec=replace(dataset.spec, target_scale=scale, target_offset=offset))

    def made_robust(self, dataset: Dataset) -> Dataset:
        """A training target far beyond all others is brought nearer, and skewed ones that are never negative get a
        log link."""
        y = dataset.train.y
        share = max(0.002, min(2.5 / len(y), 0.1))
        low, high = np.quantile(y, [share, 1 - share], axis=0)
        reach = np.where(high > low, _REACH * (high - low), np.inf)
        y = np.clip(y, low - reach, high + reach).astype(np.float32)
        notes = list(dataset.notes)
        if moved := np.count_nonzero(y != dataset.train.y):
            notes.append(f"Training targets that lie far beyond all others were brought nearer: {moved:,}.")
        mean, spread = y.mean(axis=0, dtype=np.float64), y.std(axis=0, dtype=np.float64)
        is_skewed = (y.min(axis=0) >= 0) & (np.mean((y - mean) ** 3, axis=0) > _SKEWED * spread**3) & (spread > 0)
        scale, offset = (mean, 0 * mean) if is_skewed.all() else (np.where(spread > 0, spread, 1), mean)
        spec = replace(
            dataset.spec,
            target_scale=tuple(scale.tolist()),
            target_offset=tuple(offset.tolist()),
            log_link=bool(is_skewed.all()),
        )
        validation = replace(
            dataset.validation, y=np.clip(dataset.validation.y, low - reach, high + reach, dtype=y.dtype)
        )
        return replace(dataset, train=replace(dataset.train, y=y), validation=validation, spec=spec, notes=notes)

    @property
    def width(self) -> int:
        return len(self.outcome.targets)

    @property
    def summary(self) -> str:
        return f"{self.width} to predict"

    @classmethod
    def output(cls, logits: Tensor, spec: DataSpec) -> Tensor:
        if spec.log_link:
            logits = keras.layers.Activation("exponential", name="head_link")(logits)
        return keras.layers.Identity(name=OUTPUT)(rescaled(logits, spec.target_scale, spec.target_offset, "head_units"))

    @classmethod
    def objective(cls, fit: Fit, spec: DataSpec, has_logits: bool) -> Objective:
        name = loss_name(fit, "mse")
        if any(word in name for word in ("categorical", "binary", "divergence", "classifier")):
            raise unsuited(fit, cls.name)
        no_labels = fit.model_copy(update={"label_smoothing": 0.0})
        align = _as_rates if name == "poisson" and not spec.log_link else _in_standard_units
        return make_objective(name, no_labels, align, has_logits=False, units=spec.target_scale)

    @classmethod
    def stock_loss(cls, outputs: int) -> str:
        return "mse"

    @classmethod
    def of_foreign_model(cls, outputs: int, classes: list[str] | None, like: Outcome | None) -> Outcome:
        if classes is not None:
            raise ZooError("a model with classes must return probabilities. End it in a softmax or a sigmoid.")
        names = like.targets if like and len(like.targets) == outputs else _numbered(outputs)
        return Outcome(task=cls.name, targets=names)

    def as_logits(self, y: np.ndarray, spec: DataSpec) -> np.ndarray:
        return (y - np.array(spec.target_offset)) / np.array(spec.target_scale)

    def losses(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return np.mean((outputs.astype(np.float64) - y) ** 2, axis=1)

    def measures(self, y: np.ndarray, outputs: np.ndarray) -> Measures:
        errors, variances = outputs.astype(np.float64) - y, y.var(axis=0, dtype=np.float64)
        return {
            "mse": lambda: np.mean(errors**2),
            "rmse": lambda: np.sqrt(np.mean(errors**2)),
            "mae": lambda: np.mean(np.abs(errors)),
            "r2": lambda: np.mean(1 - np.mean(errors**2, axis=0) / variances) if variances.all() else np.nan,
        }

    def loss_of_scores(self, scores: Scores) -> float:
        return scores["rmse"] ** 2

    def beats_guessing(self, scores: Scores) -> bool:
        return scores.get("r2", 1) > 0

    def headline(self, scores: Scores, y: np.ndarray) -> str:
        rmse = f"{scores['rmse']:,.0f}" if 1e4 <= scores["rmse"] < 1e12 else f"{scores['rmse']:.4g}"
        return f"RMSE {rmse}" + (f", R² {scores['r2']:.3f}" if "r2" in scores else "")

    def decide(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def classify(self, outputs: np.ndarray) -> list[Any]:
        raise ZooError("this model predicts numbers, not classes. Use predict.")

    def columns(self, outputs: np.ndarray, top: int = 1, probabilities: bool = False) -> Columns:
        names = ["prediction"] if self.width == 1 else [f"prediction_{target}" for target in self.outcome.targets]
        return {
            name: [float(f"{value:.7g}") for value in column.tolist()]
            for name, column in zip(names, outputs.T, strict=True)
        }

    def agreement(self, found: np.ndarray, expected: np.ndarray) -> float:
        return float(np.mean(np.abs(found - expected) <= 0.1 * expected.std(axis=0)))

    def explained(self, outputs: np.ndarray) -> np.ndarray:
        return np.zeros(len(outputs), int)

    def confidence_in_mistakes(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return np.abs(outputs - y)[:, 0]

    def how_wrong(self, confidence: float) -> str:
        return f"off by {confidence:.4g}"

    def caption(self, y: Any) -> str:
        return f"{y[0]:.6g}"
