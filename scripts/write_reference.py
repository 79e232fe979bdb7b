"""Write the reference of recipe keys, builder options, functions and commands into the docs, from the code."""

import inspect
import json
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from api_reference import command_reference, python_reference
from pages import markdown_table, replace_section
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from zoo.config.options import option_schema
from zoo.config.recipe import Recipe
from zoo.config.registry import builders
from zoo.config.section import sections_in
from zoo.models.style import ConvStyle


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for argument in get_args(annotation) for choice in _choices(argument)]


def _default(field: FieldInfo) -> str:
    return "" if field.is_required() or field.default is None else f"`{json.dumps(field.default)}`"


def _meaning(field: FieldInfo) -> str:
    choices = _choices(field.annotation)
    listed = f" One of {', '.join(f'`{json.dumps(each)}`'.replace(chr(34), '') for each in choices)}." * (
        len(choices) > 1
    )
    return ((field.description or "") + listed).strip()


def _rows(schema: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, str, str]]:
    for name, field in schema.model_fields.items():
        inner = next(sections_in(field.annotation), None)
        if inner and not field.description:
            yield from _rows(inner, f"{prefix}{name}.")
        else:
            yield f"`{prefix}{name}`", _default(field), _meaning(field)


def _builders() -> str:
    text, shared = "", ConvStyle.__dataclass_fields__
    for name, entry in sorted(builders().entries.items()):
        if not entry.function.__module__.startswith("zoo."):
            continue
        fields = option_schema(entry.function).model_fields
        own = {
            key: field
            for key, field in fields.items()
            if key not in shared or field.default != getattr(ConvStyle, key) or "l1" not in fields
        }
        text += f"\n### {name}\n\n{inspect.getdoc(entry.function)}"
        text += " It takes the shared options too.\n\n" if "l1" in fields else "\n\n"
        text += markdown_table(
            ["option", "default", ""], ((f"`{key}`", _default(field), _meaning(field)) for key, field in own.items())
        )
    return text + "\n"


def sections() -> dict[tuple[str, str], str]:
    fields = option_schema(builders()["small_cnn"].function).model_fields
    shared = ((f"`{key}`", _default(fields[key]), _meaning(fields[key])) for key in ConvStyle.__dataclass_fields__)
    return {
        ("docs/recipes.md", "keys"): markdown_table(["key", "default", "meaning"], _rows(Recipe)),
        ("docs/models.md", "shared options"): markdown_table(["option", "default", "meaning"], shared),
        ("docs/models.md", "builders"): _builders(),
        ("docs/api.md", "python"): python_reference(),
        ("docs/api.md", "commands"): command_reference(),
    }


if __name__ == "__main__":
    for (page, section), content in sections().items():
        replace_section(page, section, content)
