"""From a model's outputs to decisions and scores, in NumPy."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from zoo.errors import ZooError
from zoo.runs.card import Outcome

REGRESSION_METRICS = ("rmse", "mae", "r2", "mse")
RARE_SHARE = 0.25
_MOST_ROWS_FOR_AREAS = 500_000


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def per_class(outputs: np.ndarray) -> np.ndarray:
    """One column a class, also for a model that ends in a single sigmoid."""
    return np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs


def positive_index(outcome: Outcome) -> int:
    return 1 if outcome.positive is None else outcome.classes.index(outcome.positive)


def decide(outputs: np.ndarray, outcome: Outcome) -> np.ndarray:
    """The index of the predicted class of each row."""
    probabilities = per_class(outputs)
    if outcome.threshold is None:
        return probabilities.argmax(axis=1)
    positive = positive_index(outcome)
    return np.where(probabilities[:, positive] >= outcome.threshold, positive, 1 - positive)


def best_threshold(is_positive: np.ndarray, values: np.ndarray, *, by_f1: bool) -> float:
    """The cut between two neighbouring values that gives the best F1, or else the best accuracy."""
    order = np.argsort(-values, kind="stable")
    ranked, hits = values[order].astype(np.float64), np.cumsum(is_positive[order])
    taken = np.arange(1, len(ranked) + 1)
    merit = 2 * hits / (taken + hits[-1]) if by_f1 else 2.0 * hits - taken
    merit[:-1][ranked[:-1] == ranked[1:]] = -np.inf
    best = int(merit.argmax())
    return float(ranked[best : best + 2].mean())


def choose_threshold(y: np.ndarray, outputs: np.ndarray, outcome: Outcome) -> float:
    """One half, unless a class is rare. Then the threshold with the best F1 for the rare class."""
    rare = int(np.bincount(y, minlength=2).argmin())
    if not 0 < np.mean(y == rare) < RARE_SHARE:
        return 0.5
    cut = best_threshold(y == rare, per_class(outputs)[:, rare], by_f1=True)
    return cut if rare == positive_index(outcome) else 1 - cut


def class_figures(y: np.ndarray, predicted: np.ndarray, classes: int) -> dict[str, np.ndarray]:
    """For each class: its true examples, its predicted ones, and its precision, recall and F1."""
    right, true, said = (np.bincount(each, minlength=classes) for each in (y[y == predicted], y, predicted))
    totals = {"precision": said, "recall": true, "f1": (true + said) / 2}
    return {"examples": true, "said": said} | {name: right / np.maximum(total, 0.5) for name, total in totals.items()}


class _Classification:
    def __init__(self, y: np.ndarray, outputs: np.ndarray, outcome: Outcome) -> None:
        self.y, self.probabilities, self.outcome = y, per_class(outputs), outcome
        self.predicted = decide(outputs, outcome)
        self.binary = self.probabilities.shape[1] == 2

    @cached_property
    def figures(self) -> dict[str, np.ndarray]:
        return class_figures(self.y, self.predicted, self.probabilities.shape[1])

    def _summary(self, name: str) -> float:
        """The positive class's figure, or the mean over the classes that occur."""
        shares, occurs = self.figures[name], self.figures["examples"] + self.figures["said"] > 0
        return shares[positive_index(self.outcome)] if self.binary else shares[occurs].mean()

    def _area(self, name: str) -> float:
        from sklearn import metrics

        present = np.flatnonzero(self.figures["examples"])
        if len(present) < 2:
            return np.nan
        classes = [positive_index(self.outcome)] if self.binary else present
        # Sorting millions of rows would take more memory than training did, for the fifth digit.
        rows = slice(None, None, -(-len(self.y) // _MOST_ROWS_FOR_AREAS))
        area = getattr(metrics, name)
        return float(np.mean([area(self.y[rows] == k, self.probabilities[rows, k]) for k in classes]))

    def _of_true_class(self) -> np.ndarray:
        return self.probabilities[np.arange(len(self.y)), self.y]

    def _top(self, k: int) -> float:
        return np.mean((self.probabilities > self._of_true_class()[:, None]).sum(axis=1) < k)

    def measures(self) -> dict[str, Callable[[], float]]:
        return {
            "accuracy": lambda: np.mean(self.y == self.predicted),
            "balanced_accuracy": lambda: self.figures["recall"][self.figures["examples"] > 0].mean(),
            "precision": lambda: self._summary("precision"),
            "recall": lambda: self._summary("recall"),
            "f1": lambda: self._summary("f1"),
            "log_loss": lambda: -np.log(np.maximum(self._of_true_class(), 1e-15), dtype=np.float64).mean(),
            "top_3_accuracy": lambda: self._top(3),
            "top_5_accuracy": lambda: self._top(5),
            "roc_auc": lambda: self._area("roc_auc_score"),
            "pr_auc": lambda: self._area("average_precision_score"),
        }


def _regression_measures(y: np.ndarray, outputs: np.ndarray) -> dict[str, Callable[[], float]]:
    errors = outputs.astype(np.float64) - y

    def r2() -> float:
        variances = y.var(axis=0, dtype=np.float64)
        return np.mean(1 - np.mean(errors**2, axis=0) / variances) if variances.all() else np.nan

    return {
        "mse": lambda: np.mean(errors**2),
        "rmse": lambda: np.sqrt(np.mean(errors**2)),
        "mae": lambda: np.mean(np.abs(errors)),
        "r2": r2,
    }


def score(y: np.ndarray, outputs: np.ndarray, outcome: Outcome, names: Iterable[str]) -> dict[str, float]:
    """The named metrics. One that these examples leave undefined, such as R² of one row, is left out."""
    if outcome.task == "regression":
        measures = _regression_measures(y, outputs)
    else:
        measures = _Classification(y, outputs, outcome).measures()
    values = {name: float(measures[name]()) for name in names}
    return {name: value for name, value in values.items() if np.isfinite(value)}


def main_metric(outcome: Outcome) -> str:
    return "rmse" if outcome.task == "regression" else "accuracy"


def card_metrics(outcome: Outcome) -> list[str]:
    if outcome.task == "regression":
        return ["rmse", "mae", "r2"]
    areas = ["roc_auc", "pr_auc"] if outcome.task == "binary" else []
    return ["accuracy", "balanced_accuracy", "precision", "recall", "f1", "log_loss", *areas]


def check_metrics(names: Iterable[str], outcome: Outcome) -> None:
    for name in names:
        if (name in REGRESSION_METRICS) != (outcome.task == "regression"):
            raise ZooError(f'the metric "{name}" does not suit a {outcome.task} task.')


def higher_is_better(metric: str) -> bool:
    return metric.removeprefix("val_") not in ("loss", "log_loss", "rmse", "mse", "mae")
