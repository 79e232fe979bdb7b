"""ONNX files with 8-bit weights, from the quickest form to the truest. ONNX Runtime's quantizer does the work."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from zoo.formats.master import Inputs
from zoo.formats.onnx_files.sketch import Sketch
from zoo.formats.onnx_files.writing import Change
from zoo.formats.rounding import LEAST_WEIGHTS, as_int8

_FLOAT_SHARES = (0.0, 0.25)
"""Rounding hurts most in the first layers. These shares of the convolutions are tried in float."""


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, names: list[str], inputs: Inputs) -> None:
        self._feeds = ({name: x[None] for name, x in zip(names, row, strict=True)} for row in zip(*inputs, strict=True))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def _with_int8_convolutions(
    model: onnx.ModelProto, path: Path, calibration: Inputs, float_share: float
) -> onnx.ModelProto:
    """One stretch of the graph, since each change between float and int8 costs time."""
    nodes = list(model.graph.node)
    places = [place for place, node in enumerate(nodes) if node.op_type == "Conv"]
    start = places[min(max(1, int(float_share * len(places))), len(places) - 1)]
    stop = next(
        (
            place
            for place in range(places[-1], len(nodes))
            if nodes[place].op_type in ("Reshape", "Flatten", "Transpose")
        ),
        None,
    )
    quantization.quantize_static(
        model,
        path,
        _Calibration([each.name for each in model.graph.input], calibration),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        nodes_to_quantize=[node.name for node in nodes[start:stop]],
        extra_options={"CalibMovingAverage": True},
    )
    return onnx.load(path)


def _with_int8_products(model: onnx.ModelProto, path: Path) -> onnx.ModelProto:
    """Their inputs' ranges are found anew in each call, which suits the outliers that transformers have."""
    quantization.quantize_dynamic(model, path, op_types_to_quantize=["MatMul"], per_channel=True)
    return onnx.load(path)


def _with_stored_int8(model: onnx.ModelProto) -> onnx.ModelProto:
    """Layers that compute in float still keep their kernels in 8 bits, but for small and depthwise ones."""
    graph, nodes, sketch = model.graph, list(model.graph.node), Sketch(model.graph, "stored_")
    axes = {node.input[1]: int(node.op_type == "MatMul") for node in nodes if node.op_type in ("Conv", "MatMul")}
    large = [
        each
        for each in graph.initializer
        if each.name in axes and math.prod(each.dims) >= LEAST_WEIGHTS and each.dims[1] > 1
    ]
    del graph.node[:]
    for tensor in large:
        name, (whole, scale) = tensor.name, as_int8(onnx.numpy_helper.to_array(tensor), axes[tensor.name])
        tensor.CopyFrom(onnx.numpy_helper.from_array(whole, f"{name}_int8"))
        sketch.op("Mul", sketch.op("Cast", tensor.name, to=onnx.TensorProto.FLOAT), sketch.constant(scale), output=name)
    graph.node.extend(nodes)
    return model


def _as_int8(
    model: onnx.ModelProto, path: Path, *, calibration: Inputs, float_share: float | None, products: bool
) -> onnx.ModelProto:
    if float_share is not None:
        model = _with_int8_convolutions(model, path, calibration, float_share)
    return _with_stored_int8(_with_int8_products(model, path) if products else model)


def int8_changes(calibration: Inputs, is_plain_cnn: bool) -> Iterator[tuple[str, Change]]:
    """Each with what it leaves in float."""
    change = partial(_as_int8, calibration=calibration)
    for share in _FLOAT_SHARES if is_plain_cnn else ():
        words = f"the first {share:.0%} of the convolutions" if share else "the first convolution"
        yield words, partial(change, float_share=share, products=True)
    yield "the convolutions", partial(change, float_share=None, products=True)
    yield "all layers", partial(change, float_share=None, products=False)
