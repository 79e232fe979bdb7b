"""Growing boosted trees with scikit-learn, and reading them out as plain arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.data.examples import Examples
from zoo.models.tables.estimators import Split, target_columns, values_of

_MOST_TREES, _MOST_PICKING_WEIGHTS = 1500, 8_000_000
_MOST_ROWS_BY_TREES = 25_000_000
_LEAVES, _LEAVES_IN_BAGS = 31, 10
_MORE_ROUNDS = 1.3
"""More rows bear more rounds, and trees that are mixed with a network may follow their rows more closely."""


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


def _settings(train: Examples, width: int, bags: int) -> dict[str, Any]:
    """The rounds are bounded by time, and by the size of the layers that will stand for the trees."""
    leaves, least_rate = (_LEAVES, 0.08) if bags == 1 else (_LEAVES_IN_BAGS, 0.1)
    by_size = _MOST_PICKING_WEIGHTS // (leaves * train.source.shape[1])
    most_trees = min(_MOST_TREES, by_size, _MOST_ROWS_BY_TREES // len(train))
    rounds = int(np.clip(most_trees // (width * bags), 1, 1000))
    return {
        "learning_rate": float(np.clip(25 / rounds, least_rate, 0.2)),
        "max_iter": rounds,
        "max_leaf_nodes": leaves,
        "max_features": 0.3,
        "min_samples_leaf": 5 if bags == 1 else int(np.clip(len(train) // 50, 5, 10)),
        "l2_regularization": 1.0,
        "early_stopping": True,
        "n_iter_no_change": 15,
    }


def _grown(train: Examples, watched: Examples, has_classes: bool, settings: dict[str, Any]) -> list[Any]:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    kind = HistGradientBoostingClassifier if has_classes else HistGradientBoostingRegressor
    x, x_watched = train.x, watched.x
    return [
        kind(**settings).fit(x, y, train.weights, X_val=x_watched, y_val=theirs, sample_weight_val=watched.weights)
        for y, theirs in zip(target_columns(train), target_columns(watched), strict=True)
    ]


def boost(splits: list[Split], width: int, has_classes: bool, seed: int) -> Boosted:
    """A bag of trees for each split, grown until its held-out loss stalls."""
    settings = _settings(splits[0][0], width, len(splits))
    bags = [
        _grown(train, held_out, has_classes, settings | {"random_state": (seed + number) % 2**32})
        for number, (train, held_out) in enumerate(splits)
    ]
    return Boosted(bags, width)


def regrown(boosted: Boosted, everything: Examples) -> Boosted:
    """One bag again, on the rows that told it when to stop too."""
    x, again = everything.x, []
    for each, y in zip(boosted.bags[0], target_columns(everything), strict=True):
        rounds = min(round(_MORE_ROUNDS * each.n_iter_), each.max_iter)
        settings = each.get_params() | {"early_stopping": False, "max_iter": rounds}
        again.append(type(each)(**settings).fit(x, y, everything.weights))
    return Boosted([again], boosted.width)
