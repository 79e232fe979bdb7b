"""The loss. It leaves out the weight penalties, so that early stopping watches the fit itself."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from zoo._utils.libraries import import_library, keras
from zoo.config import registry
from zoo.config.fit import Fit
from zoo.data.spec import Factors
from zoo.engine.by_name import construct, takes_targets
from zoo.errors import ZooError
from zoo.surgery.layer_names import Tensor

_REGISTERED = "registered"
_LONG_NAMES = {"mse": "mean_squared_error", "mae": "mean_absolute_error"}


def _cosine_classifier() -> type:
    class CosineClassifier(keras.losses.CategoricalCrossentropy):
        """Softmax over scaled cosines, where the true class has to win by a margin."""

        def __init__(
            self, scale: float = 16.0, margin: float = 0.1, label_smoothing: float = 0.0, from_logits: bool = True
        ) -> None:
            super().__init__(from_logits=True, label_smoothing=label_smoothing)
            self.scale, self.margin = scale, margin

        def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
            return super().call(y_true, self.scale * (y_pred - self.margin * y_true))

    return CosineClassifier


@dataclass(frozen=True)
class Objective:
    loss: keras.losses.Loss
    align: Callable[[Tensor, Tensor, Objective], tuple[Tensor, Tensor]]
    """The task's way to bring targets and predictions into the form that the loss compares."""
    on_logits: bool
    units: keras.Variable
    """The targets' scale. It is a variable, so that each fold can have its own in the same compiled code."""
    is_users_own: bool = False

    def __call__(self, y: Tensor, output: Tensor, logits: Tensor, weights: Tensor = None) -> Tensor:
        return self.loss(*self.align(y, logits if self.on_logits else output, self), weights)


def loss_name(fit: Fit, usual: str) -> str:
    """Labels are made one-hot in the loop, so the sparse loss is the same as the plain one."""
    if fit.loss.name in registry.losses.entries:
        return _REGISTERED
    name = usual if fit.loss.name == "auto" else fit.loss.name
    return _LONG_NAMES.get(name, name).removeprefix("sparse_")


def unsuited(fit: Fit, task: str) -> ZooError:
    return ZooError(f'the loss "{fit.loss.name}" does not suit a {task} task. Use "auto".')


def _from_function(function: Callable[..., Tensor]) -> Callable[..., keras.losses.Loss]:
    """What makes a loss of `function(y_true, y_pred, ...)` from its other arguments."""

    def make(**arguments: Any) -> keras.losses.Loss:
        wrapper = import_library("keras.src.losses").LossFunctionWrapper
        return wrapper(partial(function, **arguments), name="loss")

    others = list(inspect.signature(function).parameters.values())[2:]
    vars(make)["__signature__"] = inspect.Signature(others)
    return make


def _maker(name: str, fit: Fit) -> Callable[..., keras.losses.Loss]:
    if name == _REGISTERED:
        own = registry.losses[fit.loss.name].function
        return _from_function(own) if takes_targets(own) else own
    classes = {key.lower(): value for key, value in vars(keras.losses).items() if inspect.isclass(value)}
    return _cosine_classifier() if name == "cosine_classifier" else classes[name.replace("_", "")]


def make_objective(
    name: str, fit: Fit, align: Callable[..., tuple[Tensor, Tensor]], has_logits: bool, units: Factors = 1.0
) -> Objective:
    maker = _maker(name, fit)
    parameters = inspect.signature(maker).parameters
    fixed: dict[str, Any] = {}
    if fit.label_smoothing:
        if "label_smoothing" not in parameters:
            shown = fit.loss.name if name == _REGISTERED else name
            raise ZooError(f'label smoothing does not go with the loss "{shown}". Add --set fit.label_smoothing=0.')
        fixed["label_smoothing"] = fit.label_smoothing
    on_logits = has_logits and name != _REGISTERED and "from_logits" in parameters
    fixed |= {key: value for key, value in (("from_logits", on_logits), ("axis", -1)) if key in parameters}
    if fit.loss.arguments.get("reduction") == "none":
        raise ZooError('"fit.loss.reduction" is "none", but a step needs one number.')
    scale = keras.Variable(np.array(units, np.float32, ndmin=1), trainable=False, autocast=False)
    return Objective(
        construct(maker, "fit.loss", fit.loss.arguments, **fixed), align, on_logits, scale, name == _REGISTERED
    )
