"""The key under which compiled code is kept, so that another seed, fold or rate need not be traced again.

The key describes everything that the compiled function can reach, by following its attributes and closures. So a new
setting is in the key without anyone adding it. A dataclass field stays out only if it says `compare=False`, and a
function that reaches anything unknown, such as a user's own code, has no key and is traced each time.
"""

import dataclasses
import hashlib
import inspect
import json
import re
from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np

from zoo._utils.libraries import keras
from zoo.surgery.graph import Step

_FOREIGN_OBJECT = re.compile(r'"module": (?!"keras[."])')
_BOOKKEEPING = ("_self_", "_tracker", "_distribution_strategy")


class _Unknown(Exception):
    pass


class _Describer:
    def __init__(self, state: Sequence[keras.Variable]) -> None:
        self.places = {id(variable): place for place, variable in enumerate(state)}
        # An optimizer knows its variables by ids that differ from model to model.
        self.aliases = {variable.value._unique_id: f"variable {place}" for place, variable in enumerate(state)}
        self.seen: dict[int, tuple[int, Any]] = {}

    def __call__(self, thing: Any) -> Any:
        if thing is None or isinstance(thing, int | float | str):
            return self.aliases.get(thing, thing)
        if isinstance(thing, np.ndarray | np.generic):
            return [thing.shape, str(thing.dtype), hashlib.sha256(thing.tobytes()).hexdigest()]
        if isinstance(thing, Mapping):
            return [[self(key), self(value)] for key, value in thing.items()]
        if isinstance(thing, Set):
            return sorted(map(self, thing), key=str)
        if isinstance(thing, Sequence):
            return list(map(self, thing))
        if id(thing) in self.seen:
            return ["as before", self.seen[id(thing)][0]]
        self.seen[id(thing)] = len(self.seen), thing
        maker = thing if inspect.isfunction(thing) or inspect.isclass(thing) else type(thing)
        if not maker.__module__.startswith(("keras.", "zoo.")) or isinstance(thing, keras.Model):
            raise _Unknown
        return [maker.__module__, maker.__qualname__, self(self._parts(thing))]

    def _parts(self, thing: Any) -> Any:
        if inspect.isclass(thing) or (inspect.isfunction(thing) and thing.__module__.startswith("keras.")):
            return None
        if inspect.isfunction(thing):
            return [cell.cell_contents for cell in thing.__closure__ or ()], thing.__defaults__
        if isinstance(thing, keras.Variable):
            return self.places[id(thing)], tuple(thing.shape), thing.dtype, thing.regularizer, thing.constraint
        if isinstance(thing, Step):
            arguments = thing.call(lambda *given, **named: [given, named], [f"value {n}" for n in thing.inputs])
            return self._settings(thing), thing.layer, arguments, thing.input_shape, thing.outputs
        if isinstance(thing, keras.Operation):  # Keras would describe a user's own `gelu` as its own.
            return list(filter(inspect.isfunction, vars(thing).values())), getattr(thing, "variables", None)
        if dataclasses.is_dataclass(thing):
            return {field.name: getattr(thing, field.name) for field in dataclasses.fields(thing) if field.compare}
        return {name: value for name, value in vars(thing).items() if not name.startswith(_BOOKKEEPING)}

    def _settings(self, step: Step) -> str:
        config = keras.saving.serialize_keras_object(step.layer)
        if step.scales_columns:
            config["config"] |= {"scale": None, "offset": None}
        if not isinstance(step.layer, keras.layers.BatchNormalization):
            config["config"].pop("trainable", None)  # What trains is told by the optimizer's variables.
        if _FOREIGN_OBJECT.search(text := json.dumps(config)):
            raise _Unknown
        return text


def cache_key(function: Any, state: Sequence[keras.Variable]) -> str | None:
    """Equal for two functions only if they compute the same from their arguments and the values of `state`."""
    try:
        return json.dumps(_Describer(state)(function))
    except _Unknown, KeyError, TypeError:
        return None
