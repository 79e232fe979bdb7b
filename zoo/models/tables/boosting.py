"""Growing boosted trees with scikit-learn, and reading them out as plain arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.data.examples import Examples

LEAVES = 31
_MOST_TREES = 1500
_MOST_LOGITS = 50
_MOST_PICKING_WEIGHTS = 8_000_000
_MOST_VALUES, _MOST_ROWS, _MOST_ROWS_BY_TREES = 10_000_000, 100_000, 25_000_000
_LEAST_ROWS = 60


@dataclass(frozen=True)
class Forest:
    """Trees that are padded to `LEAVES` leaves and one node less."""

    columns: np.ndarray
    thresholds: np.ndarray
    """For each tree and node. A row goes right if its value is above the threshold."""
    paths: np.ndarray
    """For each tree, node and leaf: 1 if the leaf is to the node's right, -1 if to its left, and else 0."""
    values: np.ndarray
    """For each tree, leaf and logit."""
    bias: np.ndarray


@dataclass(frozen=True)
class Fitted:
    """One of scikit-learn's estimators for each column of targets."""

    estimators: list[Any]
    width: int

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The logits or values. Of two classes under a softmax, the first has the logit 0."""
        found = np.column_stack([getattr(each, "decision_function", each.predict)(x) for each in self.estimators])
        return np.pad(found, [(0, 0), (self.width - found.shape[1], 0)])

    def forest(self) -> Forest:
        bias = np.concatenate([np.ravel(each._baseline_prediction) for each in self.estimators])
        first, trees = self.width - len(bias), []
        for estimator in self.estimators:
            trees += [(first + n, tree.nodes) for row in estimator._predictors for n, tree in enumerate(row)]
            first += estimator.n_trees_per_iteration_
        shape = (len(trees), LEAVES - 1)
        found = Forest(
            columns=np.zeros(shape, int),
            thresholds=np.zeros(shape, np.float32),
            paths=np.zeros((*shape, LEAVES), np.float32),
            values=np.zeros((len(trees), LEAVES, self.width), np.float32),
            bias=np.pad(bias, (self.width - len(bias), 0)),
        )
        for number, (logit, nodes) in enumerate(trees):
            _write_tree(found, number, logit, nodes)
        return found


def _write_tree(forest: Forest, number: int, logit: int, nodes: np.ndarray) -> None:
    is_leaf = nodes["is_leaf"].astype(bool)
    splits, below = nodes[~is_leaf], np.zeros((len(nodes), LEAVES), np.float32)
    below[is_leaf, np.arange(is_leaf.sum())] = 1
    for node, left, right in np.column_stack([np.flatnonzero(~is_leaf), splits["left"], splits["right"]])[
        ::-1
    ].tolist():
        below[node] = below[left] + below[right]  # A node's children come after it.
    # The largest float32 that is not above the threshold parts all inputs in the same way.
    rounded = splits["num_threshold"].astype(np.float32)
    rounded = np.where(rounded > splits["num_threshold"], np.nextafter(rounded, np.float32("-inf")), rounded)
    forest.columns[number, : len(splits)], forest.thresholds[number, : len(splits)] = splits["feature_idx"], rounded
    forest.paths[number, : len(splits)] = below[splits["right"]] - below[splits["left"]]
    forest.values[number, : is_leaf.sum(), logit] = nodes["value"][is_leaf]


def in_memory(examples: Examples, most_rows: int = _MOST_ROWS) -> Examples:
    """So few that their values fit."""
    return examples.thinned(min(most_rows, 4 * _MOST_VALUES // examples.row_bytes))


def boost(train: Examples, validation: Examples, width: int, has_classes: bool, seed: int) -> Fitted | None:
    """Until the validation loss stalls. None where there are too few rows or too many classes for trees."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    some, (x_val, y_val) = in_memory(train), (validation.x, validation.y.reshape(len(validation), -1))
    x, y = some.x, some.y.reshape(len(some), -1)
    lacks_a_class = len(np.unique(some.y)) < len(np.unique(train.y)) or not np.ptp(y, axis=0).all()
    if len(x) < _LEAST_ROWS or width > _MOST_LOGITS or (has_classes and lacks_a_class):
        return None
    most = min(_MOST_TREES, _MOST_PICKING_WEIGHTS // (LEAVES * x.shape[1]), _MOST_ROWS_BY_TREES // len(x))
    rounds = max(min(most // width, 1000), 1)
    settings = {
        "learning_rate": float(np.clip(30 / rounds, 0.06, 0.2)),
        "max_iter": rounds,
        "max_leaf_nodes": LEAVES,
        "max_features": 0.4,
        "min_samples_leaf": int(np.clip(len(x) // 50, 5, 20)),
        "l2_regularization": 0.5,
        "early_stopping": True,
        "n_iter_no_change": 20,
        "random_state": seed,
    }
    kind = HistGradientBoostingClassifier if has_classes else HistGradientBoostingRegressor
    estimators = [
        kind(**settings).fit(x, own, some.weights, X_val=x_val, y_val=held, sample_weight_val=validation.weights)
        for own, held in zip(y.T, y_val.T, strict=True)
    ]
    return Fitted(estimators, width)
