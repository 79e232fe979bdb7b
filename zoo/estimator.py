"""scikit-learn estimators on the zoo's builders and fit engine."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, column_or_1d, validate_data

from zoo._utils.console import verbosity
from zoo.config.loading import load_recipe
from zoo.config.recipe import Recipe
from zoo.data.arrays.reading import as_batch
from zoo.data.examples import Examples
from zoo.errors import ZooError
from zoo.inference.table_rows import table_batches
from zoo.runs.history import History
from zoo.tasks.chances import per_class
from zoo.training.reading import dataset_for, source_for
from zoo.training.requesting import requested_recipe
from zoo.training.scoring import fitted_task, held_out_outputs

_RECIPE_KEYS = {
    **{
        name: f"model.{name}"
        for name in ("activation", "leaky_slope", "initializer", "batch_norm", "batch_norm_momentum", "dropout", "l2")
    },
    **{name: f"fit.{name}" for name in ("optimizer", "learning_rate", "schedule", "batch_size", "epochs")},
}


class _Network:
    """A trained model with its compiled forward pass, which is made again after unpickling."""

    def __init__(self, model: Any) -> None:
        from zoo.engine.evaluation import Evaluator
        from zoo.engine.passes import forward_of

        self.model, self._evaluator = model, Evaluator(forward_of(model))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        x, rows = as_batch(x, tuple(self.model.inputs[0].shape[1:])), np.arange(len(x))
        return self._evaluator.outputs(Examples(x, rows, rows)).astype(np.float64)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self.model.to_json(), self.model.get_weights())


def _rebuilt(architecture: str, weights: list[np.ndarray]) -> _Network:
    from zoo._utils.libraries import keras

    model = keras.models.model_from_json(architecture)
    model.set_weights(weights)
    return _Network(model)


class _ZooEstimator(BaseEstimator):
    """A parameter that is None keeps the recipe's value. `overrides` sets any other key of the recipe.

    `hidden_layers` is a number of layers of `units` each, or a tuple of widths. With `early_stopping`,
    `validation_fraction` of the rows is held out. X is an array, or a pandas or polars frame of any columns.
    """

    def __init__(
        self,
        hidden_layers: int | tuple[int, ...] | None = None,
        units: int | None = None,
        *,
        activation: str | None = None,
        leaky_slope: float | None = None,
        initializer: str | None = None,
        optimizer: str | None = None,
        learning_rate: float | str | None = None,
        schedule: str | None = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        batch_norm: bool | None = None,
        batch_norm_momentum: float | None = None,
        dropout: float | None = None,
        l2: float | None = None,
        early_stopping: bool | None = None,
        patience: int = 10,
        validation_fraction: float = 0.1,
        class_weight: str | dict[Any, float] | None = None,
        random_state: Any = None,
        recipe: str = "table",
        overrides: dict[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def _recipe(self, task: str) -> Recipe:
        given = self.get_params()
        changes = {key: given[name] for name, key in _RECIPE_KEYS.items() if given[name] is not None}
        if given["early_stopping"] is not None:
            changes["fit.early_stopping"] = given["early_stopping"] and {"patience": given["patience"]}
        if isinstance(weights := given["class_weight"], dict) and hasattr(self, "classes_"):
            weights = {str(number): weights.get(label, 1.0) for number, label in enumerate(self.classes_.tolist())}
        changes |= {"fit.class_weight": weights} if weights else {}
        layers, units = given["hidden_layers"], given["units"]
        if layers is not None or units is not None:
            widths = [units or 64] * (2 if layers is None else layers) if np.ndim(layers) == 0 else layers
            changes["model.hidden"] = widths
        changes |= {"data.task": task, "data.test": 0, "data.validation": given["validation_fraction"]} | (
            given["overrides"] or {}
        )
        state = given["random_state"]
        seed = int(state if isinstance(state, int | np.integer) else check_random_state(state).randint(2**31))
        recipe = requested_recipe(given["recipe"], (), None, changes, seed)
        if recipe.task != recipe.data.task:
            raise ZooError(f"an estimator cannot use the recipe {recipe.name}, which is for {recipe.task}.")
        if any(stage.monitors for stage in recipe.fits):
            return recipe
        return recipe.model_copy(update={"data": recipe.data.model_copy(update={"validation": 0})})

    def _fit(self, x: Any, y: np.ndarray, sample_weight: Any, task: str) -> Self:
        from zoo.training.trainer import Trainer

        recipe = self._recipe(task)
        weights = None if sample_weight is None else _check_sample_weight(sample_weight, y, ensure_non_negative=True)
        if weights is not None and not weights.any():
            raise ZooError("every sample weight is zero.")
        with verbosity(self.get_params()["verbose"]):
            source = source_for(recipe, (x, y), fingerprint=False)
            if len(source) < len(y):
                raise ZooError(f"{source.left_out[0][0]} cannot be trained on: {source.left_out[0][1]}. Drop it.")
            if weights is not None:
                source = replace(source, weights=(weights / weights.mean()).astype(np.float32))
            dataset = dataset_for(recipe, source)
            trained = Trainer(recipe, dataset).run(may_use_validation=True)
        self._network, self.history_ = _Network(trained.model), History(trained.record.history)
        self._task = fitted_task(recipe, trained, dataset, held_out_outputs(trained, dataset))
        self._described, self._has_threshold = dataset.input, recipe.data.threshold != "auto"
        return self

    @property
    def model_(self) -> Any:
        """The trained Keras model."""
        return self._network.model

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if self._described.kind != "table":
            return self._network(validate_data(self, X, reset=False, dtype=np.float32, allow_nd=True))
        validate_data(self, X, reset=False, skip_check_array=True)
        return self._network(np.concatenate([x for _, x, _ in table_batches(X, self._described)]))

    def _checked(self, X: Any, y: Any, **rules: Any) -> tuple[Any, np.ndarray]:
        """A data frame is read as `zoo.train` reads one, with its text, gaps and dates."""
        if not hasattr(X, "columns") or load_recipe(self.get_params()["recipe"]).wants_images:
            return validate_data(self, X, y, allow_nd=True, multi_output=True, **rules)
        y = validate_data(self, y=y, multi_output=True, y_numeric=rules.get("y_numeric", False))
        return validate_data(self, X, skip_check_array=True), y


class ZooClassifier(ClassifierMixin, _ZooEstimator):
    """A scikit-learn classifier that trains a recipe. A parameter that is None keeps the recipe's value.

    ZooClassifier(hidden_layers=2, units=100, epochs=20, random_state=0).fit(X, y).predict_proba(X)

    A `y` with several columns of 0 and 1 is tags, and so is what `predict` gives.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = self._checked(X, y, dtype=[np.float32, np.uint8])
        check_classification_targets(y)
        self._tags_dtype = y.dtype if type_of_target(y) == "multilabel-indicator" else None
        if self._tags_dtype is not None:
            self.classes_ = np.arange(y.shape[1])
            return self._fit(X, y.toarray() if hasattr(y, "toarray") else y, sample_weight, "multilabel")
        self.classes_, numbers = np.unique(column_or_1d(y, warn=True), return_inverse=True)
        return self._fit(X, numbers, sample_weight, "binary" if len(self.classes_) <= 2 else "multiclass")

    def predict_proba(self, X: Any) -> np.ndarray:
        chances = per_class(self._outputs(X))
        return chances / chances.sum(axis=1, keepdims=True) if self._tags_dtype is None else chances

    def predict(self, X: Any) -> np.ndarray:
        chances = self.predict_proba(X)
        if self._tags_dtype is None:
            return self.classes_[self._task.decide(chances) if self._has_threshold else chances.argmax(axis=1)]
        return self._task.decide(chances).astype(self._tags_dtype)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class ZooRegressor(RegressorMixin, _ZooEstimator):
    """The same for numbers.

    ZooRegressor(hidden_layers=(64, 32), early_stopping=True).fit(X, y).predict(X)
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = self._checked(X, y, dtype=np.float32, y_numeric=True)
        self._flat = y.ndim == 1
        return self._fit(X, y, sample_weight, "regression")

    def predict(self, X: Any) -> np.ndarray:
        values = self._outputs(X)
        return values[:, 0] if self._flat else values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
