"""An ONNX graph while it is being written."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper

OPSET, IR_VERSION = 18, 8
_VALUES_WORTH_SHARING = 1024
ML = "ai.onnx.ml"
"""The standard's second set of operators, which has trees and the look-up of text."""


class NoRule(Exception):
    """A layer, or a setting of one, that cannot be written directly."""


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple[int, ...]
    """As Keras has it, without the batch."""
    channels_first: bool = False
    """ONNX's convolutions want that. A map stays so until a layer needs the channels last."""


class Sketch:
    def __init__(self, graph: onnx.GraphProto, prefix: str = "") -> None:
        self.graph, self.prefix = graph, prefix
        self._turned: dict[str, str] = {}
        self._large: dict[tuple[Any, ...], str] = {}

    def constant(self, values: Any, dtype: Any = np.float32) -> str:
        """Equal kernels, such as those of two towers, are stored once."""
        array, name = np.asarray(values, dtype), f"{self.prefix}weight{len(self.graph.initializer)}"
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        content = array.tobytes()
        if array.ndim > 1 and array.size >= _VALUES_WORTH_SHARING:
            first = self._large.setdefault((kind, array.shape, hashlib.sha256(content).digest()), name)
            if first != name:
                return first
        self.graph.initializer.add(name=name, dims=array.shape, data_type=kind, raw_data=content)
        return name

    def whole(self, *numbers: int) -> str:
        return self.constant(numbers, np.int64)

    def op(self, kind: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        name = f"{self.prefix}{kind.lower()}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(kind, inputs, [output or name], name, **attributes))
        return output or name

    def reshaped(self, name: str, *shape: int) -> str:
        return self.op("Reshape", name, self.whole(-1, *shape))

    def laid_out(self, value: Value, channels_first: bool) -> str:
        """The value's name, in the wanted layout if it is a map."""
        if len(value.shape) != 3 or value.channels_first == channels_first:
            return value.name
        if value.name not in self._turned:
            rows, columns, channels = value.shape
            if channels == 1 or rows * columns == 1:
                turned = self.reshaped(value.name, *((channels, rows, columns) if channels_first else value.shape))
            else:
                turned = self.op("Transpose", value.name, perm=[0, 3, 1, 2] if channels_first else [0, 2, 3, 1])
            self._turned[value.name] = turned
        return self._turned[value.name]


def float_rows(name: str, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *shape])


def declare_operators(model: onnx.ModelProto) -> None:
    if any(node.domain == ML for node in model.graph.node) and ML not in [each.domain for each in model.opset_import]:
        model.opset_import.append(helper.make_opsetid(ML, 3))


def empty_model() -> onnx.ModelProto:
    graph, opsets = helper.make_graph([], "model", [], []), [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="zoo")
