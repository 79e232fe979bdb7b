"""A recipe as `zoo show` prints it: only the keys that have an effect. It reads back into the same recipe."""

import json
import re
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from zoo.config.data import Data
from zoo.config.fit import Fit, Schedule, schedule_keys
from zoo.config.options import option_schema
from zoo.config.recipe import Recipe
from zoo.config.registry import builders
from zoo.config.section import sections_in

type Table = dict[str, Any]
_OF_ALL_DATA = ("validation", "test")
_APPLIES_IF: dict[str, Callable[[Table], Any]] = {
    "auto_steps": lambda fit: fit.get("epochs") == "auto",
    "epochs": lambda fit: not fit.get("steps"),
    "views": lambda fit: fit.get("teacher"),
    "decay_biases": lambda fit: fit.get("optimizer", {}).get("weight_decay"),
    "cache_features": lambda fit: fit.get("freeze"),
    "undo_if_worse": lambda fit: False,
    "backbone_rate": lambda fit: False,
    "leaky_slope": lambda model: "leaky" in str(model.get("activation")),
    "init_stddev": lambda model: "normal" in str(model.get("initializer")),
    "batch_norm_momentum": lambda model: model.get("batch_norm"),
}


def _applies(key: str, table: Table, schema: type[BaseModel]) -> bool:
    """Of a key that has its default. One that is off by default does nothing."""
    if schema is Data:
        return key in _OF_ALL_DATA
    if schema is Schedule and key not in schedule_keys(table.get("name", "constant")):
        return False
    return bool(table[key] and _APPLIES_IF.get(key, bool)(table))


def _in_effect(table: Table, schema: type[BaseModel]) -> Table:
    kept = {}
    for key, value in table.items():
        field = schema.model_fields.get(key)
        if isinstance(value, dict) and value.get("builder") in builders().entries:
            kept[key] = _in_effect(value, option_schema(builders()[value["builder"]].function))
        elif field and isinstance(value, dict) and field.default_factory:
            if inner := _in_effect(value, next(sections_in(field.annotation))):
                kept[key] = inner
        elif not field or _differs(value, field.default) or _applies(key, table, schema):
            kept[key] = value
    return kept


def _differs(value: Any, default: Any) -> bool:
    return value != (list(default) if isinstance(default, tuple) else default)


def _key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _value(key)


def _value(value: Any) -> str:
    """On one line, which tomli-w cannot do. JSON spells numbers and text as TOML does."""
    if isinstance(value, dict):
        return "{ " + ", ".join(_lines(value)) + " }"
    return f"[{', '.join(map(_value, value))}]" if isinstance(value, list) else json.dumps(value, ensure_ascii=False)


def _lines(table: Table) -> list[str]:
    return [f"{_key(key)} = {_value(value)}" for key, value in table.items()]


def shown(recipe: Table) -> str:
    """What all stages have in common stands once, under `[fit]`."""
    table = _in_effect(recipe, Recipe)
    if stages := [_in_effect(stage, Fit) for stage in table.pop("stages", [])]:
        table["fit"] = {key: value for key, value in stages[0].items() if all(s.get(key) == value for s in stages)}
    sections = [(f"[{name}]", table[name]) for name in ("data", "model", "fit") if name in table]
    sections += [("[[stages]]", {key: s[key] for key in s if key not in table["fit"]}) for s in stages]
    sections += [(f"[{name}]", table[name]) for name in ("plans", "search") if name in table]
    top = {key: value for key, value in table.items() if not isinstance(value, dict)}
    return "\n\n".join("\n".join([title, *_lines(keys)]).strip() for title, keys in [("", top), *sections]) + "\n"
