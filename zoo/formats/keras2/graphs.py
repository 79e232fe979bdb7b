"""A Sequential or Functional model of Keras 2, built again from its configuration."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from zoo._utils.libraries import keras
from zoo.errors import ZooError
from zoo.formats.keras2.layers import Entry, operation, with_old_hard_sigmoid
from zoo.surgery.layer_names import Tensor

_MODELS = ("Sequential", "Functional", "Model")
_OPERATIONS = ("TFOpLambda", "SlicingOpLambda")


@dataclass
class Part:
    """A layer or a model as the file has it, which is how its weights are found."""

    kind: str
    name: str
    trainable: bool
    layer: Any = None
    parts: list[Part] = field(default_factory=list)


def _is_reference(value: Any) -> bool:
    return isinstance(value, list) and len(value) in (3, 4) and isinstance(value[0], str) and isinstance(value[1], int)


def _references(value: Any) -> list[list[Any]]:
    """Each names a layer, one of its calls, and one of that call's outputs."""
    if _is_reference(value):
        return [value, *_references(value[3:])]
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [each for item in inner for each in _references(item)]


def _input_of(entry: Entry) -> Tensor | None:
    config = entry["config"]
    if shape := config.get("batch_input_shape"):
        name = config["name"] + ("" if entry["class_name"] == "InputLayer" else "_input")
        dtype = config.get("dtype") if entry["class_name"] == "InputLayer" else None
        return keras.Input(
            tuple(shape["items"] if isinstance(shape, dict) else shape)[1:], dtype=dtype, name=name.replace("/", "_")
        )
    return None


def _input_like(given: Tensor) -> Tensor:
    """An inner model may have been made for any size, but here it has one."""
    return keras.Input(given.shape[1:], dtype=given.dtype, name="inner_input")


def _entries(entry: Entry) -> list[Entry]:
    return entry["config"] if isinstance(entry["config"], list) else entry["config"]["layers"]


def _first_input(entry: Entry) -> Tensor | None:
    if entry["class_name"] not in _MODELS:
        return _input_of(entry)
    found = _first_input(_entries(entry)[0])
    built = entry.get("build_config", {}).get("input_shape") or (
        isinstance(entry["config"], dict) and entry["config"].get("build_input_shape")
    )
    if found is None and built:
        return _input_of({"class_name": "InputLayer", "config": {"name": "input", "batch_input_shape": built}})
    return found


def _callable(entry: Entry, part: Part) -> Callable[..., Tensor]:
    if part.kind in _OPERATIONS:
        return partial(operation, entry["config"]["function"])
    if part.kind not in _MODELS:
        part.layer, function = with_old_hard_sigmoid(entry)
        return function

    def call(x: Tensor, **_named: Any) -> Tensor:
        part.layer = part.layer or _model(entry, part, x)
        return part.layer(x)

    return call


def _sequential(entry: Entry, part: Part, given: Tensor | None) -> tuple[Tensor, Tensor]:
    x = inputs = _first_input(entry) if given is None else _input_like(given)
    if inputs is None:
        raise ZooError("has a Sequential model that was never built, so its input's shape is not known.")
    for inner, own in zip(_entries(entry), part.parts, strict=True):
        x = x if own.kind == "InputLayer" else _callable(inner, own)(x)
    return inputs, x


def _functional(entry: Entry, part: Part, given: Tensor | None) -> tuple[Tensor, Tensor]:
    config, entries = entry["config"], _entries(entry)
    results: dict[str, list[list[Tensor]]] = {own.name: [] for own in part.parts}
    waiting = []
    for inner, own in zip(entries, part.parts, strict=True):
        if own.kind == "InputLayer":
            results[own.name].append([_input_like(given) if isinstance(given, keras.KerasTensor) else _input_of(inner)])
        else:
            function = _callable(inner, own)
            waiting += [(own.name, number, function, node) for number, node in enumerate(inner["inbound_nodes"])]
    # The calls of an inner model are counted from 0 or from 1.
    first_calls: dict[str, int] = {}
    for name, number, *_ in _references([config["output_layers"], *(inner["inbound_nodes"] for inner in entries)]):
        first_calls[name] = min(number, first_calls.get(name, number))

    def is_ready(reference: list[Any]) -> bool:
        return reference[0] not in results or reference[1] - first_calls[reference[0]] < len(results[reference[0]])

    def filled(value: Any) -> Any:
        if _is_reference(value):
            is_constant = value[0] == "_CONSTANT_VALUE"
            return value[2] if is_constant else results[value[0]][value[1] - first_calls[value[0]]][value[2]]
        if isinstance(value, dict):
            return filled(value["items"]) if "items" in value else {key: filled(each) for key, each in value.items()}
        return list(map(filled, value)) if isinstance(value, list) else value

    def unwrapped(value: Any) -> Any:
        return value[0] if isinstance(value, list) and len(value) == 1 else value

    while waiting:
        later = []
        for name, number, function, node in waiting:
            if number > len(results[name]) or not all(map(is_ready, references := _references(node))):
                later.append((name, number, function, node))
                continue
            named = {
                key: filled(each) for key, each in dict(*references[0][3:]).items() if key not in ("training", "name")
            }
            results[name].append(keras.tree.flatten(function(unwrapped(filled(node)), **named)))
        if len(later) == len(waiting):
            raise ZooError("is damaged: its layers form a loop.")
        waiting = later
    return unwrapped(filled(config["input_layers"])), unwrapped(filled(config["output_layers"]))


def _part_of(entry: Entry) -> Part:
    config = entry["config"] if isinstance(entry["config"], dict) else {}
    return Part(
        entry["class_name"], entry.get("name") or config.get("name", "sequential"), config.get("trainable", True)
    )


def _model(entry: Entry, part: Part, given: Tensor | None) -> keras.Model:
    part.parts = list(map(_part_of, _entries(entry)))
    inputs, outputs = (_sequential if part.kind == "Sequential" else _functional)(entry, part, given)
    return keras.Model(inputs, outputs, name=part.name.replace("/", "_"))


def rebuilt(entry: Entry) -> Part:
    if entry["class_name"] not in _MODELS:
        raise ZooError(f'has a custom model, "{entry["class_name"]}", whose code is not in the file or in Keras.')
    part = _part_of(entry)
    part.layer = _model(entry, part, None)
    return part
