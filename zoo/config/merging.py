"""Laying one recipe table over another, and `--set` overrides."""

import copy
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from zoo.config.data import PARTICULAR_KEYS
from zoo.errors import ZooError, listing

type Table = dict[str, Any]
_NAMED = ("optimizer", "schedule", "loss")
_SWITCHES = ("early_stopping", "prune", "augment")
_RIVALS = {"epochs": "steps", "steps": "epochs", "clip_norm": "clip_value", "clip_value": "clip_norm"}


def _spelled_out(key: str, value: Any) -> Any:
    """The table that a short form stands for."""
    if key in _NAMED and isinstance(value, str):
        return {"name": value.lower()}
    if key == "callbacks" and isinstance(value, list | str):
        items = [value] if isinstance(value, str) else value
        return [{"name": item} if isinstance(item, str) else item for item in items]
    if key in _SWITCHES and value is True and key != "augment":
        return {}
    return value


def merge(base: Table, over: Mapping[str, Any]) -> Table:
    """`over` wins. Tables merge key by key, but a new builder, optimizer, loss or schedule starts afresh."""
    merged = copy.deepcopy(base)
    for key in over:
        if key in _RIVALS and _RIVALS[key] not in over:
            merged.pop(_RIVALS[key], None)
    if "stages" in over and "plans" not in over:
        merged = {key: value for key, value in merged.items() if key not in ("plans", "plan")}
    if _changes_builder(base, over) and isinstance(merged.get("search"), dict):
        merged["search"] = {key: each for key, each in merged["search"].items() if key.partition(".")[0] != "model"}
    for key, given in over.items():
        value, old = _spelled_out(key, given), merged.get(key)
        if key == "augment" and value is False:
            merged[key] = {}
        elif isinstance(value, Mapping):
            merged[key] = merge(_what_carries_over(key, old, value) if isinstance(old, dict) else {}, value)
        else:
            merged[key] = copy.deepcopy(value)
    return merged


def _changes_builder(base: Table, over: Mapping[str, Any]) -> bool:
    models = base.get("model"), over.get("model")
    old, new = (model.get("builder") if isinstance(model, Mapping) else None for model in models)
    return bool(old and new and old != new)


def _what_carries_over(key: str, old: Table, new: Mapping[str, Any]) -> Table:
    identity = "name" if key in _NAMED else "source" if key == "data" else "builder"
    if identity not in old or new.get(identity, old[identity]) == old[identity]:
        return old
    if key != "data":
        return {}
    counts = [name for name in ("validation", "test") if isinstance(old.get(name), int | float) and old[name] >= 1]
    return {name: value for name, value in old.items() if name not in (*PARTICULAR_KEYS, *counts)}


def parse_assignment(text: str) -> tuple[str, Any]:
    """Read `KEY=VALUE`. The value is TOML where it can be, and otherwise plain text or a list of it."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise ZooError(f'"{text}" should be KEY=VALUE, such as fit.epochs=3.')
    return key.strip(), parse_value(value.strip())


def parse_value(text: str) -> Any:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        document = tomllib.loads(f"value = {text}")
        if len(document) == 1 and isinstance(document["value"], str | int | float | list | dict):
            return document["value"]
    except ValueError, RecursionError:
        pass
    if text.startswith("[") and text.endswith("]") and "[" not in text[1:]:
        return [parse_value(item.strip()) for item in text[1:-1].split(",")]
    return text


def apply_overrides(table: Table, overrides: Mapping[str, Any]) -> Table:
    """Set dotted keys. `fit.KEY` reaches every stage, and `stages.N.KEY` the Nth, counted from 1."""
    # A new builder or optimizer clears its table, so it has to come before its options.
    choosers = ("builder", "name", "source", *_NAMED)
    for key in sorted(overrides, key=lambda key: key.rpartition(".")[2] not in choosers):
        table = _with_key(table, key, _plain(overrides[key]))
    return table


def _plain(value: Any) -> Any:
    """A Python caller's paths, tuples and NumPy numbers as what TOML would have given."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    return str(value) if isinstance(value, Path) else value


def _with_key(table: Table, key: str, value: Any) -> Table:
    # Column names and search keys may hold dots themselves.
    most = 2 if key.startswith(("data.types.", "fit.class_weight.")) else 1 if key.startswith("search.") else 6
    first, *rest = key.split(".", most)
    stages = stage_tables(table)
    if first == "stages" and rest:
        number, *rest = rest
        if number not in [str(index + 1) for index in range(len(stages))] or not rest:
            raise ZooError(f'"{key}": the recipe has {len(stages)} [[stages]]. Write stages.1.epochs for the first.')
        stages[int(number) - 1] = merge(stages[int(number) - 1], _nested(rest, value))
        return {**table, "stages": stages}
    change = _nested([first, *rest], value)
    table = merge(table, change)
    if first == "fit" and stages and isinstance(change["fit"], dict):
        table["stages"] = [merge(stage, change["fit"]) for stage in stages]
    return table


def stage_tables(table: Table) -> list[Table]:
    stages = table.get("stages", [])
    if not isinstance(stages, list) or not all(isinstance(stage, dict) for stage in stages):
        raise ZooError('"stages" must be a list of tables, each headed [[stages]].')
    return [merge({}, stage) for stage in stages]


def _nested(parts: list[str], value: Any) -> Any:
    return {parts[0]: _nested(parts[1:], value)} if parts else value


def flatten(table: Mapping[str, Any], prefix: str = "") -> Table:
    """A table's values by dotted key, as `--set` spells them."""
    flat: Table = {}
    for key, value in table.items():
        if key == "stages":
            value = {str(number): stage for number, stage in enumerate(value, 1)}
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def differences(before: Table, now: Table) -> str:
    """The first keys that differ between two flat tables, in words."""
    changed = (key for key in before | now if before.get(key) != now.get(key))
    return listing((f"{key} was {before.get(key, 'unset')} and is now {now.get(key, 'unset')}" for key in changed), 5)
