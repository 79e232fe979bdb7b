"""Growing boosted trees with scikit-learn, and reading them out as plain arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.data.examples import Examples
from zoo.data.splits import fold_of

_MOST_TREES, _MOST_LOGITS, _MOST_PICKING_WEIGHTS = 1500, 50, 8_000_000
_MOST_VALUES, _MOST_ROWS, _MOST_ROWS_BY_TREES = 10_000_000, 100_000, 25_000_000
_LEAST_ROWS, _FEW_ROWS, _BAGS = 60, 3000, 5


@dataclass(frozen=True)
class Forest:
    """Trees that are padded to the same number of leaves, and one node less."""

    columns: np.ndarray
    thresholds: np.ndarray
    """For each tree and node. A row goes right if its value is above the threshold."""
    paths: np.ndarray
    """For each tree, node and leaf: 1 if the leaf is to the node's right, -1 if to its left, and else 0."""
    values: np.ndarray
    """For each tree, leaf and logit."""
    bias: np.ndarray


def values_of(estimators: list[Any], x: np.ndarray, width: int) -> np.ndarray:
    """From one of scikit-learn's estimators for each column of targets: the logits, or the numbers.

    Of two classes under a softmax, the first has the logit 0.
    """
    found = np.column_stack([getattr(each, "decision_function", each.predict)(x) for each in estimators])
    return np.pad(found, [(0, 0), (width - found.shape[1], 0)])


@dataclass(frozen=True)
class Boosted:
    bags: list[list[Any]]
    """Their mean is the answer."""
    width: int

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.mean([values_of(bag, x, self.width) for bag in self.bags], axis=0)

    def forest(self) -> Forest:
        trees, bias, leaves = [], np.zeros(self.width), self.bags[0][0].max_leaf_nodes
        for bag in self.bags:
            first = self.width - sum(each.n_trees_per_iteration_ for each in bag)
            for each in bag:
                trees += [(first + n, tree.nodes) for row in each._predictors for n, tree in enumerate(row)]
                bias[first : first + each.n_trees_per_iteration_] += each._baseline_prediction.ravel() / len(self.bags)
                first += each.n_trees_per_iteration_
        shape = (len(trees), leaves - 1)
        found = Forest(
            columns=np.zeros(shape, int),
            thresholds=np.zeros(shape, np.float32),
            paths=np.zeros((*shape, leaves), np.float32),
            values=np.zeros((len(trees), leaves, self.width), np.float32),
            bias=bias,
        )
        for number, (logit, nodes) in enumerate(trees):
            _write_tree(found, number, logit, nodes)
        found.values[:] /= len(self.bags)
        return found


def _write_tree(forest: Forest, number: int, logit: int, nodes: np.ndarray) -> None:
    is_leaf = nodes["is_leaf"].astype(bool)
    splits, below = nodes[~is_leaf], np.zeros((len(nodes), forest.paths.shape[2]), np.float32)
    below[is_leaf, np.arange(is_leaf.sum())] = 1
    families = np.column_stack([np.flatnonzero(~is_leaf), splits["left"], splits["right"]])
    for node, left, right in families[::-1].tolist():  # A node's children come after it.
        below[node] = below[left] + below[right]
    # The largest float32 that is not above the threshold parts all inputs in the same way.
    rounded = splits["num_threshold"].astype(np.float32)
    rounded = np.where(rounded > splits["num_threshold"], np.nextafter(rounded, np.float32("-inf")), rounded)
    forest.columns[number, : len(splits)], forest.thresholds[number, : len(splits)] = splits["feature_idx"], rounded
    forest.paths[number, : len(splits)] = below[splits["right"]] - below[splits["left"]]
    forest.values[number, : is_leaf.sum(), logit] = nodes["value"][is_leaf]


def in_memory(examples: Examples, most_rows: int = _MOST_ROWS) -> Examples:
    """So few that their values fit."""
    return examples.thinned(min(most_rows, 4 * _MOST_VALUES // examples.row_bytes))


def has_every_class(some: Examples, whole: Examples) -> bool:
    return len(np.unique(some.y)) == len(np.unique(whole.y)) and bool(np.ptp(some.y, axis=0).all())


def _grown(train: Examples, watched: Examples, has_classes: bool, settings: dict[str, Any]) -> list[Any]:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    kind = HistGradientBoostingClassifier if has_classes else HistGradientBoostingRegressor
    x, x_watched = train.x, watched.x
    return [
        kind(**settings).fit(x, y, train.weights, X_val=x_watched, y_val=theirs, sample_weight_val=watched.weights)
        for y, theirs in zip(train.y.reshape(len(x), -1).T, watched.y.reshape(len(watched), -1).T, strict=True)
    ]


def regrown(boosted: Boosted, everything: Examples, has_classes: bool, seed: int) -> Boosted:
    """On the validation rows too. One set of trees gets the rounds that it had, and several find their own again."""
    if len(boosted.bags) > 1:
        return _boost(everything, everything, boosted.width, has_classes, seed, in_bags=True) or boosted
    some = in_memory(everything)
    x, columns = some.x, some.y.reshape(len(some), -1).T
    again = [
        type(each)(**each.get_params() | {"early_stopping": False, "max_iter": each.n_iter_})
        for each in boosted.bags[0]
    ]
    return Boosted([[each.fit(x, y, some.weights) for each, y in zip(again, columns, strict=True)]], boosted.width)


def boost(train: Examples, validation: Examples, width: int, has_classes: bool, seed: int) -> Boosted | None:
    """Until a held-out loss stalls. None where there are too few rows or too many classes for trees.

    On few rows, one set of trees and the round that it stops at are much luck. So several sets of smaller trees are
    grown, which each hold out another part.
    """
    return _boost(train, validation, width, has_classes, seed, _LEAST_ROWS <= len(train) <= _FEW_ROWS and width <= 5)


def _boost(
    train: Examples, validation: Examples, width: int, has_classes: bool, seed: int, in_bags: bool
) -> Boosted | None:
    some, leaves, least_rate = in_memory(train), 31, 0.06
    splits = [(some, validation)]
    if in_bags:
        strata = some.y if some.y.ndim == 1 else np.zeros(len(some), int)
        folds, leaves, least_rate = fold_of(strata, _BAGS, np.random.default_rng([seed, 32]), None), 10, 0.1
        splits = [(some.take(folds != fold), some.take(folds == fold)) for fold in range(_BAGS)]
    splits = [split for split in splits if not has_classes or has_every_class(split[0], train)]
    if len(some) < _LEAST_ROWS or width > _MOST_LOGITS or not splits:
        return None
    most = min(_MOST_TREES, _MOST_PICKING_WEIGHTS // (leaves * some.source.shape[1]), _MOST_ROWS_BY_TREES // len(some))
    rounds = int(np.clip(most // (width * len(splits)), 1, 1000))
    settings = {
        "learning_rate": float(np.clip(25 / rounds, least_rate, 0.2)),
        "max_iter": rounds,
        "max_leaf_nodes": leaves,
        "max_features": 0.3,
        "min_samples_leaf": int(np.clip(len(some) // 50, 5, 10)),
        "l2_regularization": 1.0,
        "early_stopping": True,
        "n_iter_no_change": 15,
        "random_state": seed,
    }
    return Boosted([_grown(*split, has_classes, settings) for split in splits], width)
