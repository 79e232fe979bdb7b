"""The operations of a step and their compiled loop on JAX, where variables go in and come out as plain values."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from zoo._utils.libraries import keras
from zoo.engine.backends.protocol import Loop, StepFunction, Strategy


def to_device(x: np.ndarray) -> Any:
    return jnp.asarray(x)


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def gpu_names() -> list[str]:
    return [] if on_cpu() else [device.device_kind for device in jax.local_devices()]


def gpu_has_bfloat16() -> bool:
    return all(float(getattr(device, "compute_capability", 0)) >= 8 for device in jax.local_devices())


def repeatable() -> AbstractContextManager[None]:
    """Each loop is compiled to be."""
    return nullcontext()


def gather(values: Any, indices: Any, axis: int = 0) -> Any:
    return jnp.take(values, indices, axis, mode="clip")


def add_bias(x: Any, bias: Any) -> Any:
    return x + bias


def fused_update(optimizer: Any) -> None:
    """XLA does that itself."""


def batch_norm(layer: Any, x: Any) -> Any:
    return layer(x, training=True)


def dropout(layer: Any, x: Any, alone: bool = False) -> Any:
    return type(layer).call(layer, x, training=True)


def as_one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda first, *others: function(first.astype("float32"), *others).astype(first.dtype)


def convolve(layer: Any, x: Any, kernel: Any, training: bool) -> Any:
    if isinstance(layer, keras.layers.DepthwiseConv2D):
        return keras.ops.depthwise_conv(x, kernel, layer.strides, layer.padding, "channels_last")
    return layer.convolution_op(x, kernel)


def lstm(layer: Any, sequences: Any, states: list[Any]) -> Any:
    return type(layer).inner_loop(layer, sequences, states, None)


def _pure(function: Callable[..., Any], variables: list[Any]) -> Callable[..., Any]:
    """`function` as one that takes the variables' values first, and returns their new values second."""

    def call(values: list[Any], *arguments: Any) -> tuple[Any, list[Any]]:
        with keras.StatelessScope(list(zip(variables, values, strict=True)), collect_losses=True) as scope:
            result = function(*arguments)
        return result, [scope.get_current_value(variable) for variable in variables]

    return call


def gradients(objective: Callable[[], tuple[Any, Any]], variables: list[Any], state: list[Any]) -> tuple[Any, Any]:
    trained = {id(variable) for variable in variables}
    others = [variable for variable in state if id(variable) not in trained]
    other_values = [variable.value for variable in others]

    def loss_of(values: list[Any]) -> tuple[Any, Any]:
        (loss, extras), after = _pure(objective, variables + others)(values + other_values)
        return loss, (extras, after[len(variables) :])

    grads, (extras, updated) = jax.grad(loss_of, has_aux=True)([variable.value for variable in variables])
    for variable, value in zip(others, updated, strict=True):
        variable.assign(value)
    return grads, extras


def compile_loop(step: StepFunction, state: list[Any], strategy: Strategy) -> Loop:
    """As on TensorFlow. Without `xla` each step is compiled alone: in a loop, XLA's CPU convolutions crawl."""

    compiled = partial(jax.jit, compiler_options=None if on_cpu() else {"xla_gpu_deterministic_ops": True})

    def one(values: list[Any], x: Any, per_step: dict[str, Any], index: Any) -> Any:
        return _pure(step, state)(values, x, {key: array[index] for key, array in per_step.items()})

    def many(values: list[Any], x: Any, per_step: dict[str, Any], count: Any) -> Any:
        def body(index: Any, carried: Any) -> Any:
            results, after = one(carried[1], x, per_step, index)
            return [array.at[index].set(each) for array, each in zip(carried[0], results, strict=True)], after

        shapes = jax.eval_shape(one, values, x, per_step, 0)[0]
        empty = [jnp.zeros((len(per_step["rows"]), *each.shape), each.dtype) for each in shapes]
        return jax.lax.fori_loop(0, count, body, (empty, values))

    run_one, run_many = compiled(one), compiled(many)

    def run(
        x: Any, per_step: dict[str, np.ndarray], count: int, meanwhile: Callable[[], None] | None = None
    ) -> list[np.ndarray]:
        values, arrays = [variable.value for variable in state], jax.device_put(per_step)
        if strategy.xla:
            collected, values = run_many(values, x, arrays, count)
        else:
            results = []
            for index in range(count):
                result, values = run_one(values, x, arrays, index)
                results.append(result)
            collected = list(zip(*results, strict=True))
        for variable, value in zip(state, values, strict=True):
            variable.assign(value)
        return [np.asarray(each)[:count] for each in collected]

    return run


def compile_function(function: Callable[..., Any], state: list[Any]) -> Callable[..., list[np.ndarray]]:
    compiled = jax.jit(lambda *arguments: _pure(function, state)(*arguments)[0])
    return lambda *arrays: [np.asarray(each) for each in compiled([variable.value for variable in state], *arrays)]
