"""What a search may vary: a range or a list of choices for each recipe key."""

import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.config.loading import changed
from zoo.config.merging import flatten, parse_assignment, parse_value
from zoo.config.recipe import Recipe
from zoo.errors import ZooError

GRID_POINTS = 4
# Varying these would move test examples into training, or compare trials on different examples.
_FIXED_DATA = (
    "source", "seed", "test", "validation", "validation_from", "validation_per_class", "train_on", "hold_out",
    "keep_copies_together", "group", "time", "target", "classes", "positive", "task", "header", "sheet", "decimal",
    "classes_from",
)  # fmt: skip
_FIXED_KEYS = ("seed", "data", *(f"data.{key}" for key in _FIXED_DATA))


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def grid(self) -> list[Any]:
        points = (np.geomspace if self.log else np.linspace)(self.low, self.high, GRID_POINTS)
        return list(
            dict.fromkeys(
                round(point) if self.whole else float(np.clip(point, self.low, self.high)) for point in points
            )
        )


@dataclass(frozen=True)
class Space:
    dimensions: dict[str, Range | list[Any]]

    def suggest(self, trial: Any) -> None:
        for key, dimension in self.dimensions.items():
            if isinstance(dimension, list):
                trial.suggest_categorical(key, [json.dumps(choice) for choice in dimension])
            else:
                (trial.suggest_int if dimension.whole else trial.suggest_float)(
                    key, dimension.low, dimension.high, log=dimension.log
                )

    def settings(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """A trial's parameters as recipe values. Optuna's choices must be scalars, so they are kept as JSON."""
        return {key: json.loads(value) if isinstance(value, str) else value for key, value in parameters.items()}

    def grid(self) -> Iterator[dict[str, Any]]:
        axes = [[json.dumps(each) for each in d] if isinstance(d, list) else d.grid() for d in self.dimensions.values()]
        return (dict(zip(self.dimensions, point, strict=True)) for point in itertools.product(*axes))


def _from_text(key: str, value: Any) -> Any:
    """`LOW:HIGH`, `LOW:HIGH:log`, or choices with commas between them."""
    if not isinstance(value, str):
        return value if isinstance(value, list | dict) else [value]
    if ":" not in value:
        return [parse_value(choice.strip()) for choice in value.split(",") if choice.strip()]
    low, high, *scale = value.split(":")
    if scale not in ([], ["log"]):
        raise ZooError(f'"{key}": a range is LOW:HIGH or LOW:HIGH:log, not {value}.')
    return {"low": parse_value(low.strip()), "high": parse_value(high.strip()), "log": bool(scale)}


def _dimension(key: str, value: Any) -> Range | list[Any]:
    if isinstance(value, list) and value:
        return value
    if isinstance(value, list):
        raise ZooError(f'"{key}" has no choices.')
    if not isinstance(value, dict) or not all(type(value.get(end)) in (int, float) for end in ("low", "high")):
        raise ZooError(f'"{key}" needs a list of choices, or a range of numbers with low and high.')
    if not value["low"] < value["high"]:
        raise ZooError(f'the range of "{key}" is empty: low is {value["low"]} and high is {value["high"]}.')
    if value.get("log") and value["low"] <= 0:
        raise ZooError(f'the range of "{key}" is logarithmic, so it must start above 0.')
    return Range(value["low"], value["high"], bool(value.get("log")))


def space_of(recipe: Recipe, texts: Sequence[str] = ()) -> Space:
    """The space given as `KEY=VALUES` texts or, with none, the recipe's own. Each value is tried on the recipe."""
    given = {key: _from_text(key, value) for key, value in map(parse_assignment, texts)}
    for key, value in () if texts else flatten(recipe.search).items():
        parent, _, last = key.rpartition(".")
        given |= {parent: given.get(parent, {}) | {last: value}} if last in ("low", "high", "log") else {key: value}
    if not given:
        raise ZooError(
            f"{recipe.name} has no [search] table. Say what to vary, as in --space fit.learning_rate=1e-4:0.1:log"
        )
    dimensions = {key: _dimension(key, value) for key, value in given.items()}
    for key, dimension in dimensions.items():
        if key in _FIXED_KEYS:
            raise ZooError(f'"{key}" cannot be searched: all trials must be scored on the same examples.')
        for value in dimension if isinstance(dimension, list) else (dimension.low, dimension.high):
            changed(recipe, {key: value})
    return Space(dimensions)
