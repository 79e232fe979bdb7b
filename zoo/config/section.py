"""The base of every table in a recipe, and pydantic's errors in the zoo's words."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic.fields import FieldInfo

from zoo.errors import ZooError, unknown

Count = Annotated[int, Field(ge=1, le=10**9)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
OneOrMany = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Counts = Annotated[tuple[Count, ...], OneOrMany]


ClassName = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]
"""A class may be called true, false or none."""


def _says_something(value: Any, field: FieldInfo) -> bool:
    """Whether `false` or "none" is one of the key's own values."""
    choices = get_args(field.annotation)
    literals = [each for choice in choices if get_origin(choice) is Literal for each in get_args(choice)]
    is_literal = any(each is value or (isinstance(each, str) and each == value) for each in literals)
    return ClassName in choices or is_literal or (value is False and bool in choices)


class Section(BaseModel):
    """A table with fixed keys. TOML has no null, so `false` or "none" turns an optional key off."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
        protected_namespaces=(),
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_switched_off(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        optional = {name for name, field in cls.model_fields.items() if field.default is None}
        optional -= {name for name in optional if _says_something(table.get(name), cls.model_fields[name])}
        return {
            key: value for key, value in table.items() if not (key in optional and (value is False or value == "none"))
        }


def check[Checked: BaseModel](schema: type[Checked], table: Any, prefix: str = "") -> Checked:
    """Validate a table, and name the first wrong key or value with the nearest right one."""
    try:
        return schema.model_validate(table)
    except ValidationError as error:
        raise _explain(error, schema, table, prefix) from None


def sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from sections_in(argument)


def keys_of(schema: type[BaseModel], prefix: str = "") -> Iterator[str]:
    """Every dotted key of a schema."""
    for name, field in schema.model_fields.items():
        yield prefix + name
        for section in sections_in(field.annotation):
            yield from keys_of(section, f"{prefix}{name}.")


def _key_at(location: tuple[Any, ...], table: Any) -> str:
    """The dotted key of an error. Pydantic's location also names the branches of unions; drop those."""
    parts = []
    for part in location:
        if isinstance(table, dict) and part in table:
            parts.append(str(part))
            table = table[part]
    return ".".join(parts)


def _explain(error: ValidationError, schema: type[BaseModel], table: Any, prefix: str) -> ZooError:
    problems = error.errors()
    first = problems[0]
    key = prefix + _key_at(first["loc"], table)
    if first["type"] == "extra_forbidden":
        return _unknown_key(key, list(keys_of(schema, prefix)))
    if first["type"] == "missing":
        return ZooError(f'"{key.rstrip(".")}" needs the key "{first["loc"][-1]}".')
    if first["type"] == "value_error":
        reason = str(first["ctx"]["error"])
        return ZooError(f'"{key.rstrip(".")}": {reason}' if key else reason)
    alike = [problem for problem in problems if prefix + _key_at(problem["loc"], table) == key]
    if all(problem["type"] == "literal_error" for problem in alike):
        return unknown(key, first["input"], re.findall(r"'([^']*)'", first["ctx"]["expected"]))
    wanted = " or ".join(dict.fromkeys(problem["msg"].removeprefix("Input should be ") for problem in alike))
    return ZooError(f'"{key}" is {first["input"]!r:.80}, but should be {wanted}.')


def _unknown_key(key: str, keys: list[str]) -> ZooError:
    parent, _, last = key.rpartition(".")
    elsewhere = [known for known in keys if known.rpartition(".")[2] == last]
    if elsewhere:
        return ZooError(f'unknown key "{key}". Did you mean "{elsewhere[0]}"?')
    return unknown("key", key, [known for known in keys if known.rpartition(".")[0] == parent])
