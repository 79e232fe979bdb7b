"""The models that join a trained network: boosted trees and, on few rows, a linear model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from threadpoolctl import threadpool_limits

from zoo._utils.libraries import keras
from zoo.data.examples import Dataset, Examples
from zoo.data.splits import fold_of
from zoo.data.tables.encoding import Encoding
from zoo.data.tables.samples import has_every_class, in_memory
from zoo.models.tables.boosting import Boosted, boost, regrown
from zoo.models.tables.categories import ranking_kernel
from zoo.models.tables.estimators import values_of
from zoo.models.tables.linear import Linear, fit_linear, mean_of
from zoo.models.tables.numbers import embedded_of, fixed_dense
from zoo.models.tables.trees import tree_layers
from zoo.surgery.layer_names import LOGITS, TREES, Tensor
from zoo.tasks import task_of

FEW_ROWS = 3000
_LEAST_ROWS, _MOST_LOGITS, _MOST_LOGITS_IN_FOLDS, _FOLDS = 20, 50, 5, 5
_PENALTIES = (0.03, 0.3, 3.0, 30.0)
_MOST_LINEAR_VALUES = 1_500_000


@dataclass(frozen=True)
class Partner:
    validation: np.ndarray
    """Its logits or numbers for the validation rows, from a fit that left those out."""
    layers: Callable[[], Tensor]
    """Lays it down beside the network."""
    left_out: np.ndarray | None = None
    """The same for all of its rows, if it was fitted in folds."""


def has_room_for_trees(dataset: Dataset) -> bool:
    task = task_of(dataset.outcome)
    return len(dataset.train) >= _LEAST_ROWS and task.logit_count(task.width) <= _MOST_LOGITS


class Partners:
    """Fits them to the training rows and, `with_validation`, to the validation rows too."""

    def __init__(self, model: keras.Model, dataset: Dataset, seed: int, with_validation: bool) -> None:
        self._model, self._dataset, self._seed, self.with_validation = model, dataset, seed, with_validation
        self._task, self._width = task_of(dataset.outcome), model.get_layer(LOGITS).output.shape[1]
        self._train, self.validation = in_memory(dataset.train), in_memory(dataset.validation)
        self.rows = in_memory(dataset.train + self.validation) if with_validation else self._train
        columns = dataset.input.columns
        self._ranking = ranking_kernel(self._train, Encoding(columns)) if columns else None
        self._folds = self._drawn_folds()

    def _can_fit(self, some: Examples) -> bool:
        return not self._task.sums_logits or has_every_class(some, self._dataset.train + self.validation)

    def _drawn_folds(self) -> list[np.ndarray]:
        """On few rows, one fit and the round that it stops at are much luck. Each fold marks the rows it holds out."""
        rows, dataset = self.rows, self._dataset
        is_whole = len(rows) == len(dataset.train) + self.with_validation * len(self.validation)
        if len(dataset.train) > FEW_ROWS or self._width > _MOST_LOGITS_IN_FOLDS or not is_whole:
            return []
        rng = np.random.default_rng([self._seed, 32])
        numbers = fold_of(self._task.strata(rows.y), _FOLDS, rng, dataset.copies_of(rows))
        folds = [numbers == number for number in range(_FOLDS)]
        return folds if all(held.any() and self._can_fit(rows.take(~held)) for held in folds) else []

    def _left_out(self, by_fold: list[np.ndarray]) -> np.ndarray:
        found = np.zeros((len(self.rows), self._width))
        for held, values in zip(self._folds, by_fold, strict=True):
            found[held] = values
        return found

    def _for_trees(self, examples: Examples) -> Examples:
        x = examples.x if self._ranking is None else examples.x @ self._ranking
        return Examples(x, np.arange(len(x)), examples.y, examples.weights)

    def _tree_layers(self, boosted: Boosted) -> Tensor:
        x = self._model.inputs[0]
        if self._ranking is not None:
            x = fixed_dense(x, self._ranking, np.zeros(self._ranking.shape[1]), f"{TREES}ranks")
        return tree_layers(x, boosted.forest())

    def trees(self) -> Partner | None:
        """None if a class is too rare for them. It does not use Keras, so any thread may call it."""
        if self._folds:
            return self._trees_in_folds()
        if self._task.sums_logits and not has_every_class(self._train, self._dataset.train):
            return None
        train, validation = self._for_trees(self._train), self._for_trees(self.validation)
        boosted = boost([(train, validation)], self._width, self._task.sums_logits, self._seed)

        is_regrown = self.with_validation and self._can_fit(self.rows)
        final = regrown(boosted, self._for_trees(self.rows)) if is_regrown else boosted
        return Partner(boosted(validation.x), lambda: self._tree_layers(final))

    def _trees_in_folds(self) -> Partner:
        rows = self._for_trees(self.rows)
        splits = [(rows.take(~held), rows.take(held)) for held in self._folds]
        boosted = boost(splits, self._width, self._task.sums_logits, self._seed)
        by_fold = [values_of(bag, held.x, self._width) for bag, (_, held) in zip(boosted.bags, splits, strict=True)]
        left_out = self._left_out(by_fold)
        if self.with_validation:
            validation = left_out[len(self._train) :]
        else:
            validation = boosted(self._for_trees(self.validation).x)
        return Partner(validation, lambda: self._tree_layers(boosted), left_out)

    def _linear_in_folds(self, x: np.ndarray, penalty: float) -> tuple[Linear, np.ndarray]:
        has_classes = self._task.sums_logits
        fits = [fit_linear(x[~held], self.rows.take(~held), self._width, has_classes, penalty) for held in self._folds]
        return mean_of(fits), self._left_out([fit(x[held]) for fit, held in zip(fits, self._folds, strict=True)])

    def linear(self) -> Partner | None:
        """Of the numbers as the network sees them. The folds choose its penalty, and whether it gets the ramps."""
        embedded, inputs = embedded_of(self._model), self._model.inputs[0]
        if not self._folds or len(self.rows) * embedded.shape[1] > _MOST_LINEAR_VALUES:
            return None
        embed = keras.Model(inputs, embedded)
        x = np.asarray(embed(self.rows.x))
        choices = product(sorted({inputs.shape[1], x.shape[1]}), _PENALTIES)
        with threadpool_limits(1):  # Such small products lose by threads.
            tried = [self._linear_in_folds(x[:, :count], penalty) for count, penalty in choices]
        linear, left_out = min(tried, key=lambda each: self._task.loss(self.rows, self._task.unlinked(each[1])))
        if self.with_validation:
            validation = left_out[len(self._train) :]
        else:
            validation = linear(np.asarray(embed(self.validation.x)))
        kernel = np.pad(linear.kernel, [(0, x.shape[1] - len(linear.kernel)), (0, 0)])
        return Partner(validation, lambda: fixed_dense(embedded, kernel, linear.bias, f"{TREES}linear"), left_out)
