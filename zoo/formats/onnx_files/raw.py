"""An ONNX file that takes a picture of any size, and resizes it as Pillow does in the zoo's reader."""

import numpy as np
import onnx

from zoo.formats.onnx_files.sketch import Sketch, float_rows
from zoo.surgery.layer_names import PREPARED

_GREY = [[0.299], [0.587], [0.114]]


def _resized(sketch: Sketch, x: str, sides: str, interpolation: str) -> str:
    """Pillow resizes the rows and then the columns, and rounds to bytes after each."""
    how = {"mode": "cubic", "cubic_coeff_a": -0.5} if interpolation == "bicubic" else {"mode": "linear"}
    for axis in (3, 2):
        own, wanted = sketch.op("Shape", x), sketch.op("Concat", sketch.whole(1, 3), sides, axis=0)
        sizes = sketch.op("Where", sketch.constant(np.arange(4) == axis, bool), wanted, own)
        x = sketch.op("Resize", x, "", "", sizes, antialias=1, exclude_outside=1, **how)
        x = sketch.op(
            "Clip",
            sketch.op("Floor", sketch.op("Add", x, sketch.constant(0.5))),
            sketch.constant(0),
            sketch.constant(255),
        )
    return x


def _cropped(sketch: Sketch, x: str, size: list[int], crop: dict) -> str:
    op, wanted = sketch.op, sketch.whole(*(int(side / crop["share"]) for side in size))
    if not crop["squash"]:
        # Each side would set a scale for both, and the larger scale wins.
        own = op("Shape", x, start=2)
        scaled = op("Div", op("Mul", op("Unsqueeze", own, sketch.whole(1)), wanted), own)
        wanted = op("ReduceMax", scaled, sketch.whole(1), keepdims=0)
    spare = op("Sub", wanted, sketch.whole(*size))
    before = op(
        "Cast",
        op("Round", op("Div", op("Cast", spare, to=onnx.TensorProto.FLOAT), sketch.constant(2))),
        to=onnx.TensorProto.INT64,
    )
    pads = op("Neg", op("Concat", sketch.whole(0, 0), before, sketch.whole(0, 0), op("Sub", spare, before), axis=0))
    return op("Pad", _resized(sketch, x, wanted, crop["interpolation"]), pads)


def with_raw_pictures(model: onnx.ModelProto, described: dict) -> None:
    """Each input becomes one uint8 RGB picture. `described` is the card's `input`."""
    graph, (*size, channels) = model.graph, described["shape"]
    names, nodes, sketch = [each.name for each in graph.input], list(graph.node), Sketch(model.graph, "raw_")
    for node in nodes:
        node.input[:] = [PREPARED + name if name in names else name for name in node.input]
    del graph.node[:], graph.input[:]
    for name in names:
        graph.input.append(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, [1, f"{name}_rows", f"{name}_columns", 3])
        )
        x = sketch.op("Cast", sketch.op("Transpose", name, perm=[0, 3, 1, 2]), to=onnx.TensorProto.FLOAT)
        crop = described.get("crop")
        x = _cropped(sketch, x, size, crop) if crop else _resized(sketch, x, sketch.whole(*size), "bilinear")
        x = sketch.op("Transpose", x, perm=[0, 2, 3, 1])
        x = sketch.op("Round", sketch.op("MatMul", x, sketch.constant(_GREY))) if channels == 1 else x
        x = sketch.op("Mul", x, sketch.constant(np.float32(described["white"] / 255)))
        sketch.op("Reshape", x, sketch.whole(-1, *size, channels), output=PREPARED + name)
        graph.value_info.append(float_rows(PREPARED + name, (*size, channels)))
    graph.node.extend(nodes)
