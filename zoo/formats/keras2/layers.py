"""One layer of Keras 2, as a function of tensors."""

import inspect
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from zoo._utils.libraries import keras
from zoo.errors import ZooError
from zoo.surgery.layer_names import Tensor

type Entry = dict[str, Any]
"""A layer in a model's configuration."""
_RENAMED = {
    "LeakyReLU": ("LeakyReLU", {"alpha": "negative_slope"}),
    "ThresholdedReLU": ("ReLU", {"theta": "threshold"}),
    "BatchNormalizationV1": ("BatchNormalization", {}),
    "SyncBatchNormalization": ("BatchNormalization", {}),
}
_NO_PARTS_OF_A_MODEL = (
    "TFSMLayer",
    "TorchModuleWrapper",
    "JaxLayer",
    "FlaxLayer",
    "TextVectorization",
    "StringLookup",
    "IntegerLookup",
)


_numbers = itertools.count(1)


def _added(kind: str, *arguments: Any, **named: Any) -> Any:
    """A layer that the file does not have, under a name that it does not have either."""
    return getattr(keras.layers, kind)(*arguments, **named, name=f"added_{kind.lower()}_{next(_numbers)}")


def _custom(name: object) -> ZooError:
    return ZooError(f'has a custom layer or function, "{name}", whose code is not in the file or in Keras.')


def _stock(module: Any, entry: Entry, name: str) -> Any:
    is_theirs = entry.get("module", "keras").partition(".")[0] in ("keras", "tf_keras", "tensorflow")
    if not (is_theirs and inspect.isclass(found := getattr(module, name, None))):
        raise _custom(entry.get("registered_name") or name)
    return found


def _argument(key: str, value: Any) -> Any:
    if key in ("layer", "backward_layer", "cell") and value:
        return stock_layer(value)
    if key.endswith(("_regularizer", "_constraint")) and value:
        module = keras.regularizers if key.endswith("_regularizer") else keras.constraints
        return _stock(module, value, value["class_name"])(**value["config"])
    if key.endswith("activation") and not (
        value is None or (isinstance(value, str) and hasattr(keras.activations, value))
    ):
        raise _custom(value.get("config") if isinstance(value, dict) else value)
    if key == "recurrent_activation" and value == "hard_sigmoid":
        raise ZooError("has a recurrent layer with Keras 2's hard_sigmoid, which Keras 3 does not have.")
    if isinstance(value, dict) and value.get("class_name") in ("__tuple__", "__numpy__", "__tensor__"):
        return value.get("items") or value["config"]["value"]
    return value[0] if key == "axis" and isinstance(value, list) and len(value) == 1 else value


def stock_layer(entry: Entry) -> keras.Layer:
    """Settings that Keras 3 does not have are dropped: at inference they did nothing."""
    if (kind := entry["class_name"]) == "Lambda":
        raise ZooError("carries code (a Lambda layer), so the zoo does not open it.")
    if kind in _NO_PARTS_OF_A_MODEL or entry["config"].get("time_major"):
        raise ZooError(f"has a {kind} layer, which the zoo cannot take over from Keras 2.")
    kind, renamed = _RENAMED.get(kind, (kind, {}))
    maker, config = (
        _stock(keras.layers, entry, kind),
        {renamed.get(key, key): each for key, each in entry["config"].items()},
    )
    known = {"trainable", "activity_regularizer", *inspect.signature(maker.__init__).parameters}
    kept = [key for key in config if key in known and not key.endswith(("initializer", "dtype")) and key != "name"]
    return maker(**{key: _argument(key, config[key]) for key in kept}, name=config["name"].replace("/", "_"))


def with_old_hard_sigmoid(entry: Entry) -> tuple[keras.Layer, Callable[..., Tensor]]:
    """The layer and how to call it. Keras 2's hard sigmoid is steeper than today's, so it becomes two layers."""
    if entry["config"].get("activation") != "hard_sigmoid":
        return (layer := stock_layer(entry)), layer
    layer = stock_layer(entry | {"config": entry["config"] | {"activation": "linear"}})
    return layer, lambda x: _added("ReLU", max_value=1.0)(_added("Rescaling", 0.2, 0.5)(layer(x)))


def _reversed_channels(x: Tensor) -> Tensor:
    mixer = _added("Conv2D", x.shape[-1], 1, use_bias=False, trainable=False)
    x = mixer(x)
    mixer.set_weights([np.eye(x.shape[-1])[None, None, ::-1]])
    return x


def operation(name: str, x: Any, *others: Any, **named: Any) -> Tensor:
    """`x + 3`, `x * y` and what else `preprocess_input` and the applications of Keras 2 did with TensorFlow itself."""
    kind = name.rpartition(".")[2].lower().removesuffix("v2")
    y = next((named[key] for key in ("y", "bias", "slice_spec") if key in named), others[0] if others else None)
    merges = ("add", "subtract", "multiply")
    if isinstance(x, keras.KerasTensor) and isinstance(y, keras.KerasTensor) and kind in merges:
        return _added(kind.title())([x, y])
    if kind in ("relu", "relu6", "sigmoid", "tanh", "silu", "swish", "softmax") and named.get("axis") in (None, -1):
        return _added("Activation", kind)(x)
    if kind == "getitem" and isinstance(y, list) and len(y) == 2 and y[1] == {"start": None, "stop": None, "step": -1}:
        return _reversed_channels(x)
    is_first = isinstance(x, keras.KerasTensor)
    tensor, number = (x, y) if is_first else (y, x)
    if (
        kind in (*merges, "bias_add", "truediv")
        and isinstance(number, int | float | list)
        and (is_first or kind != "truediv")
    ):
        value, sign = np.array(number, float).squeeze(), 1 if is_first else -1
        lines = {
            "subtract": (sign, -sign * value),
            "multiply": (value, 0),
            "truediv": (1 / np.where(value, value, np.inf), 0),
        }
        return _added("Rescaling", *(np.asarray(each, float).tolist() for each in lines.get(kind, (1, value))))(tensor)
    raise ZooError(f"calls tf.{name} between its layers, for which Keras has no layer.")
