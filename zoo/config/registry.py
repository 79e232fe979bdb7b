"""Builders, callbacks, losses and metrics by name. Registering imports nothing heavy."""

import functools
import importlib
import pkgutil
import runpy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypedDict, Unpack, get_args

from zoo.config.keras_names import LossName, MetricName
from zoo.errors import ZooError, unknown


class Decorator(Protocol):
    """It hands back the function or class that it is given."""

    def __call__[Function: Callable[..., Any]](self, function: Function, /) -> Function: ...


class Traits(TypedDict, total=False):
    """What can be special about a builder. No other file tests a builder's name."""

    images: bool
    """It needs pictures, so flat rows of pixels are folded before it sees them."""
    task: str
    """The only task that its model is for."""
    paths: tuple[str, ...]
    """Its options that may name files or folders."""
    backbone: bool
    """It has published weights, so it can be a source for transfer."""
    member: str
    """It combines trained models, which this option describes. `model.recipe` can name a recipe to take that from."""
    validates_itself: bool
    """It sets validation examples aside if it is given none."""
    hooks: object
    """Its own steps in a run: a `zoo.models.hooks.Hooks`."""


@dataclass(frozen=True)
class Entry:
    function: Callable[..., Any]
    traits: Traits = field(default_factory=Traits)
    higher_is_better: bool = True
    """Of a metric."""

    @property
    def summary(self) -> str:
        return (self.function.__doc__ or "").strip().partition("\n")[0]


class Registry:
    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.entries: dict[str, Entry] = {}

    def add(self, name: str, entry: Entry) -> None:
        # Running a notebook cell again defines the same function anew, which is no clash.
        taken = self.entries.get(name)
        if taken and _origin(taken.function) != _origin(entry.function):
            raise ZooError(f'the {self.kind} name "{name}" is taken by {_origin(taken.function)}.')
        self.entries[name] = entry

    def __getitem__(self, name: str) -> Entry:
        if name not in self.entries:
            hint = f"A {self.kind} of your own needs --plugin FILE.py."
            raise ZooError(f"{unknown(self.kind, name, sorted(self.entries))} {hint}")
        return self.entries[name]


def _origin(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__qualname__}"


_builders = Registry("builder")
callbacks, losses, metrics = Registry("callback"), Registry("loss"), Registry("metric")


@functools.cache
def _import_own_builders() -> None:
    for module in pkgutil.walk_packages(importlib.import_module("zoo.models").__path__, "zoo.models."):
        importlib.import_module(module.name)


def builders() -> Registry:
    """Every builder: the zoo's own and those that the user has registered."""
    _import_own_builders()
    return _builders


def traits_of(table: Mapping[str, Any]) -> Traits:
    """Of the builder that a model's table names. An unknown one has none, and is refused when the table is checked."""
    entry = builders().entries.get(str(table.get("builder")))
    return entry.traits if entry else Traits()


def register_model(name: str, **traits: Unpack[Traits]) -> Decorator:
    """Make a builder `(spec, *, options) -> keras.Model` usable from recipes and `zoo.build`.

    `Traits` lists what can be said of it, such as `images=True`.

        @zoo.register_model("my_net")
        def my_net(spec, *, width: int = 64): ...
    """
    if not isinstance(name, str):
        raise ZooError('register_model needs a name, as in @zoo.register_model("my_net").')

    def register[Function: Callable[..., Any]](function: Function) -> Function:
        if not function.__module__.startswith("zoo."):
            _import_own_builders()  # So that a name that is taken is refused here.
        _builders.add(name, Entry(function, traits))
        return function

    return register


def register_callback(name: str) -> Decorator:
    """Make a Keras callback class, or a function that returns a callback, usable in `fit.callbacks`.

    @zoo.register_callback("notify")
    class Notify(keras.callbacks.Callback): ...
    """

    return _registering(callbacks, name)


def register_loss(name: str) -> Decorator:
    """Make a Keras loss class, or a function `(y_true, y_pred, **arguments)` of tensors, usable as `fit.loss`.

    @zoo.register_loss("pinball")
    def pinball(y_true, y_pred, share=0.9):
        return keras.ops.maximum(share * (y_true - y_pred), (share - 1) * (y_true - y_pred))
    """
    return _registering(losses, name, get_args(LossName))


def register_metric(name: str, *, higher_is_better: bool = True) -> Decorator:
    """Make a Keras metric class, or a function `(y_true, y_pred)` of arrays, usable in `fit.metrics` and as a monitor.

    @zoo.register_metric("worst_error", higher_is_better=False)
    def worst_error(y_true, y_pred):
        return abs(y_true - y_pred).max()
    """
    return _registering(metrics, name, ("loss", *get_args(MetricName)), higher_is_better)


def _registering(
    registry: Registry, name: str, built_in: tuple[str, ...] = (), higher_is_better: bool = True
) -> Decorator:
    if not isinstance(name, str):
        raise ZooError(f'register_{registry.kind} needs a name, as in @zoo.register_{registry.kind}("mine").')
    if name in built_in:
        raise ZooError(f'the {registry.kind} name "{name}" is taken by the zoo\'s own.')

    def register[Function: Callable[..., Any]](function: Function) -> Function:
        registry.add(name, Entry(function, higher_is_better=higher_is_better))
        return function

    return register


type Additions = tuple[dict[str, Entry], ...]


def additions() -> Additions:
    """All that the user has registered, for a worker process to `adopt`."""
    return tuple(
        {name: entry for name, entry in each.entries.items() if not entry.function.__module__.startswith("zoo.")}
        for each in (builders(), callbacks, losses, metrics)
    )


def adopt(added: Additions) -> None:
    for each, entries in zip((builders(), callbacks, losses, metrics), added, strict=True):
        each.entries.update(entries)


def import_plugin(path: Path) -> None:
    """Run a user's file, so that it can register what it has."""
    if not path.is_file():
        raise ZooError(f"there is no plugin file {path}.")
    try:
        runpy.run_path(str(path), run_name=f"zoo_plugin_{path.stem}")
    except ZooError:
        raise
    except Exception as error:
        raise ZooError(f"the plugin {path} failed: {type(error).__name__}: {error}") from error
