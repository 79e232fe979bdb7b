"""Arithmetic on probabilities that several tasks share."""

from collections.abc import Callable

import numpy as np

from zoo.config.data import Costs, Least

MOST_ROWS_FOR_AREAS = 500_000


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def logit(chances: np.ndarray) -> np.ndarray:
    chances = np.clip(chances.astype(np.float64), 1e-15, 1 - 1e-7)
    return np.log(chances / (1 - chances))


def per_class(outputs: np.ndarray) -> np.ndarray:
    """One column a class, also for a model that ends in a single sigmoid."""
    return np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs


def _best_cut(is_positive: np.ndarray, values: np.ndarray, merit_of: Callable[..., np.ndarray]) -> float:
    """Between two neighbouring values. `merit_of` gets, for each cut, how many are above it and how many rightly."""
    order = np.argsort(-values, kind="stable")
    ranked, hits = values[order].astype(np.float64), np.cumsum(is_positive[order])
    merit = merit_of(np.arange(1, len(ranked) + 1), hits).astype(float)
    merit[:-1][ranked[:-1] == ranked[1:]] = -np.inf
    best = int(merit.argmax())
    return float(ranked[best : best + 2].mean())


def best_threshold(is_positive: np.ndarray, values: np.ndarray, *, by_f1: bool) -> float:
    """The one that gives the best F1, or else the best accuracy."""
    return _best_cut(is_positive, values, lambda said, hits: 2 * hits / (said + hits[-1]) if by_f1 else 2 * hits - said)


def threshold_by(rule: str | float | Least | Costs, is_positive: np.ndarray, chances: np.ndarray) -> float:
    """A least precision that no threshold reaches gets the most precise one."""
    if isinstance(rule, float):
        return rule
    if isinstance(rule, Costs):  # Where the two expected costs are equal, if the probabilities are true.
        return rule.false_positive / (rule.false_positive + rule.false_negative)
    if not is_positive.any():
        return 0.5
    if isinstance(rule, str):
        return best_threshold(is_positive, chances, by_f1=True)
    if recall := rule.recall:
        return _best_cut(is_positive, chances, lambda said, hits: (hits >= recall * hits[-1]) / said)
    return _best_cut(
        is_positive, chances, lambda said, hits: np.where(hits / said >= rule.precision, 1 + hits, hits / said)
    )


def reliability(chances: np.ndarray, are_true: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In ten bins of equal count: the mean probability, and the share that came true."""
    bins = np.array_split(np.argsort(chances, kind="stable"), min(10, len(chances)))
    return np.array([chances[each].mean() for each in bins]), np.array([are_true[each].mean() for each in bins])


def calibration_error(chances: np.ndarray, are_true: np.ndarray) -> float:
    return float(np.abs(np.subtract(*reliability(chances, are_true))).mean())


def precision_recall_f1(right: np.ndarray, true: np.ndarray, said: np.ndarray) -> dict[str, np.ndarray]:
    """From how often each class was rightly predicted, true, and predicted. With nothing to count, a figure is 0."""
    totals = {"precision": said, "recall": true, "f1": (true + said) / 2}
    return {name: right / np.maximum(total, 0.5) for name, total in totals.items()}


def area(name: str, is_true: np.ndarray, chances: np.ndarray) -> float:
    """scikit-learn's `roc_auc_score` or `average_precision_score`."""
    from sklearn import metrics

    # Sorting millions of rows would take more memory than training did, for the fifth digit.
    rows = slice(None, None, -(-len(is_true) // MOST_ROWS_FOR_AREAS))
    return getattr(metrics, name)(is_true[rows], chances[rows])
