"""Arithmetic on probabilities that several tasks share."""

import numpy as np

MOST_ROWS_FOR_AREAS = 500_000


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def per_class(outputs: np.ndarray) -> np.ndarray:
    """One column a class, also for a model that ends in a single sigmoid."""
    return np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs


def best_threshold(is_positive: np.ndarray, values: np.ndarray, *, by_f1: bool) -> float:
    """The cut between two neighbouring values that gives the best F1, or else the best accuracy."""
    order = np.argsort(-values, kind="stable")
    ranked, hits = values[order].astype(np.float64), np.cumsum(is_positive[order])
    taken = np.arange(1, len(ranked) + 1)
    merit = 2 * hits / (taken + hits[-1]) if by_f1 else 2.0 * hits - taken
    merit[:-1][ranked[:-1] == ranked[1:]] = -np.inf
    best = int(merit.argmax())
    return float(ranked[best : best + 2].mean())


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
