"""Keras optimizers from a recipe."""

from typing import Any

from zoo._utils.libraries import keras
from zoo.config.fit import Fit
from zoo.engine.backends.chosen import backend
from zoo.engine.by_name import construct
from zoo.engine.cpu.switch import rewrites_are_on
from zoo.errors import ZooError

_SGD_FORMS: dict[str, dict[str, Any]] = {
    "momentum": {"momentum": 0.9},
    "nesterov": {"momentum": 0.9, "nesterov": True},
}


class Ftrl(keras.optimizers.Ftrl):
    """FTRL that goes on from the weights as they are.

    Keras's works them out afresh from its accumulators and the rate, so its first step erases pretrained
    weights, and each change of the rate rescales them all.
    """

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        ops, index = keras.ops, self._get_variable_index(variable)
        rate, linear = ops.maximum(learning_rate, 1e-12), self._linears[index]
        curvature = (ops.power(self._accumulators[index], -self.learning_rate_power) + self.beta) / rate
        implied = -variable * (curvature + 2 * self.l2_regularization_strength)
        self.assign(
            linear,
            ops.where(ops.equal(variable, 0), linear, implied - ops.sign(variable) * self.l1_regularization_strength),
        )
        super().update_step(gradient, variable, rate)


def make_optimizer(fit: Fit, rate: Any) -> keras.optimizers.Optimizer:
    name = fit.optimizer.name
    classes = {key.lower(): value for key, value in vars(keras.optimizers).items()} | {"ftrl": Ftrl}
    arguments = _SGD_FORMS.get(name, {}) | fit.optimizer.arguments
    for key in ("beta_1", "beta_2", "rho", "momentum"):
        if isinstance(arguments.get(key), int | float) and not 0 <= arguments[key] < 1:
            raise ZooError(f'"fit.optimizer.{key}" is {arguments[key]}, but should be at least 0 and below 1.')
    if fit.clip_norm:
        arguments["global_clipnorm"] = fit.clip_norm
    if fit.clip_value:
        arguments["clipvalue"] = fit.clip_value
    if isinstance(fit.average_weights, float):
        arguments |= {"use_ema": True, "ema_momentum": fit.average_weights}
    maker = classes["sgd" if name in _SGD_FORMS else name.replace("_", "")]
    return construct(maker, "fit.optimizer", arguments, learning_rate=rate, name="optimizer")


def fuse_update(optimizer: keras.Optimizer) -> bool:
    """Give a built optimizer the backend's quicker `update_step`, if there is one."""
    fused = backend.fused_update(optimizer) if rewrites_are_on() and "update_step" not in vars(optimizer) else None
    if fused:
        vars(optimizer)["update_step"] = fused
    return fused is not None


def make_optimizers(fit: Fit, rate: float, variables: list[Any], head: list[Any]) -> list[tuple[Any, list[Any]]]:
    """Optimizers with their variables. The first one holds the rate; a backbone's own follows it."""
    leader = make_optimizer(fit, rate)
    in_head = {id(variable) for variable in head}
    body = [variable for variable in variables if id(variable) not in in_head]
    groups = [(leader, variables)]
    if fit.backbone_rate != 1 and 0 < len(body) < len(variables):
        share = fit.backbone_rate
        follower = make_optimizer(fit, lambda: leader.learning_rate * share)
        groups = [(leader, [variable for variable in variables if id(variable) in in_head]), (follower, body)]
    for optimizer, group in groups:
        if not fit.decay_biases:
            optimizer.exclude_from_weight_decay([variable for variable in group if len(variable.shape) < 2])
        optimizer.build(group)
        fuse_update(optimizer)
    return groups
