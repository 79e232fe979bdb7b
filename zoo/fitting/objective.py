"""The loss of a task. It leaves out the weight penalties, so that early stopping watches the fit itself."""

import inspect
from typing import Any

import numpy as np

from zoo.backend import keras
from zoo.errors import ZooError
from zoo.fitting.by_name import construct
from zoo.recipe.fit import Fit
from zoo.spec import DataSpec

_USUAL = {"multiclass": "categorical_crossentropy", "binary": "binary_crossentropy", "regression": "mse"}
_LONG_NAMES = {"mse": "mean_squared_error", "mae": "mean_absolute_error"}


class CosineClassifier(keras.losses.CategoricalCrossentropy):
    """Softmax over scaled cosines, where the true class has to win by a margin."""

    def __init__(self, scale: float = 16.0, margin: float = 0.1, label_smoothing: float = 0.0, **kwargs: Any) -> None:
        super().__init__(from_logits=True, label_smoothing=label_smoothing)
        self.scale, self.margin = scale, margin

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return super().call(y_true, self.scale * (y_pred - self.margin * y_true))


class Objective:
    def __init__(self, fit: Fit, spec: DataSpec, has_logits: bool) -> None:
        self.spec = spec
        name = _USUAL[spec.task] if fit.loss.name == "auto" else fit.loss.name
        # Labels are made one-hot in the loop, so the sparse loss is the same as the plain one.
        name = _LONG_NAMES.get(name, name).removeprefix("sparse_")
        for_classes = any(word in name for word in ("categorical", "binary", "divergence", "classifier"))
        if spec.task == "binary" and name == "categorical_crossentropy":
            name = "binary_crossentropy"
        if (spec.task == "regression" and for_classes) or (spec.task == "binary" and "categorical" in name):
            raise ZooError(f'the loss "{fit.loss.name}" does not suit a {spec.task} task. Use "auto".')
        classes = {key.lower(): value for key, value in vars(keras.losses).items() if inspect.isclass(value)}
        maker = CosineClassifier if name == "cosine_classifier" else classes[name.replace("_", "")]
        parameters = inspect.signature(maker).parameters
        fixed: dict[str, Any] = {}
        if fit.label_smoothing:
            if "label_smoothing" not in parameters:
                raise ZooError(f'label smoothing does not go with the loss "{name}".')
            fixed["label_smoothing"] = fit.label_smoothing
        # Under a softmax head, a loss of independent yes-or-no answers needs the probabilities.
        matches_head = name.startswith("binary") == (spec.task == "binary")
        self.on_logits = has_logits and matches_head and ("from_logits" in parameters or maker is CosineClassifier)
        if self.on_logits:
            fixed["from_logits"] = True
        self.loss = construct(maker, "fit.loss", fit.loss.arguments, **fixed)
        self.likeness = f"{maker} {fit.loss.arguments} {fixed} {spec.task} {spec.outputs}"
        self.units = keras.Variable(np.array(spec.target_scale, np.float32, ndmin=1), trainable=False, autocast=False)

    def __call__(self, y: Any, output: Any, logits: Any, weights: Any = None) -> Any:
        ops, spec = keras.ops, self.spec
        predicted = logits if self.on_logits else output
        if spec.task == "regression":
            # In standard units, so that one rate suits every target and several targets count alike.
            return self.loss(ops.divide(y, self.units), ops.divide(predicted, self.units), weights)
        if spec.task == "binary":
            if predicted.shape[-1] == 2:
                predicted = predicted[:, 1:] - predicted[:, :1] if self.on_logits else predicted[:, 1:]
            return self.loss(ops.cast(y[:, None], "float32"), predicted, weights)
        return self.loss(ops.cast(y[:, None] == np.arange(spec.outputs, dtype=np.int32), "float32"), predicted, weights)
