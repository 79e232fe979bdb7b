"""A builder's options, as derived from its signature."""

import dataclasses
import functools
import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, create_model

from zoo.config.registry import builders, traits_of
from zoo.config.section import Section, check
from zoo.errors import ZooError


def _parameters(builder: Callable[..., Any]) -> list[inspect.Parameter]:
    after_spec = list(inspect.signature(builder).parameters.values())[1:]
    return [each for each in after_spec if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]


def _annotation(builder: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    if parameter.annotation is parameter.empty:
        return Any
    # One at a time, because the return annotation would import Keras.
    holder = type("Holder", (), {"__annotations__": {"option": parameter.annotation}})
    namespace = inspect.unwrap(builder).__globals__
    return typing.get_type_hints(holder, namespace, namespace, include_extras=True)["option"]


@functools.cache
def option_schema(builder: Callable[..., Any]) -> type[Section]:
    """One key for each parameter. A parameter whose default is a dataclass gives one key for each field."""
    fields: dict[str, Any] = {}
    for parameter in _parameters(builder):
        default = parameter.default
        if dataclasses.is_dataclass(default):
            hints = typing.get_type_hints(type(default), include_extras=True)
            fields |= {name: (hint, getattr(default, name)) for name, hint in hints.items()}
        else:
            fields[parameter.name] = (
                _annotation(builder, parameter),
                ... if default is parameter.empty else default,
            )
    return create_model("Options", __base__=Section, **fields)


def resolve_model(table: dict[str, Any], prefix: str = "model.") -> dict[str, Any]:
    """Check a `[model]` table against its builder, and fill in the defaults."""
    if not isinstance(table, dict) or not isinstance(table.get("builder"), str):
        raise ZooError(f'"{prefix}builder" must name a builder. `zoo list` shows them.')
    options = {key: value for key, value in table.items() if key != "builder"}
    checked = check(option_schema(builders()[table["builder"]].function), options, prefix)
    return {"builder": table["builder"], **checked.model_dump(exclude_none=True, warnings=False)}


def builder_arguments(table: dict[str, Any]) -> dict[str, Any]:
    """The keyword arguments that a `[model]` table stands for."""
    builder = builders()[table["builder"]].function
    options = resolve_model(table)
    arguments: dict[str, Any] = {}
    for parameter in _parameters(builder):
        default = parameter.default
        if dataclasses.is_dataclass(default) and not isinstance(default, type):
            chosen = {field.name: options.get(field.name) for field in dataclasses.fields(default)}
            arguments[parameter.name] = dataclasses.replace(default, **chosen)
        else:
            arguments[parameter.name] = options.get(parameter.name)
    return arguments


def inner_table(value: Any) -> Any:
    """A bare name is a builder or, failing that, a pretrained model to start from."""
    if not isinstance(value, str):
        return value
    return {"builder": value} if value in builders().entries else {"builder": "transfer", "source": value}


# The type of an option that is itself a model, such as an ensemble's member.
InnerModel = Annotated[
    dict[str, Any], BeforeValidator(inner_table), AfterValidator(lambda table: resolve_model(table, ""))
]


def with_paths(table: dict[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """A model's table with `change` applied to each option that may be a path, in the models inside it too."""

    def changed(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(changed, value))
        return change(value) if isinstance(value, str) else value

    inner = {key: with_paths(value, change) for key, value in table.items() if isinstance(value, dict)}
    return table | inner | {key: changed(table[key]) for key in traits_of(table).get("paths", ()) if key in table}
