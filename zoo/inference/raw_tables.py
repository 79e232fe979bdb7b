"""An ONNX file that takes a table's own columns, and encodes them itself."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx

from zoo.data.tables.cells import EMPTY_SPELLINGS, UNSEEN, category_number
from zoo.data.tables.encoding import Encoding, encoding_of
from zoo.errors import ZooError
from zoo.formats.onnx_files.parts import part_of
from zoo.formats.onnx_files.sketch import ML, Sketch, declare_operators, float_rows
from zoo.formats.sessions import open_session
from zoo.runs.card import Column, Input
from zoo.surgery.layer_names import INPUTS, PREPARED

_TYPES = {"number": np.float32, "date": np.float64, "category": object}
_ENCODED = PREPARED + INPUTS[0]


def _spellings(column: Column, numbers: dict[str, int]) -> dict[str, int]:
    """ONNX cannot tidy text, so it is given the training file's spellings and the usual others."""
    texts = {*numbers, *column.spellings, *EMPTY_SPELLINGS, *(f"{text}.0" for text in numbers if text.isdecimal())}
    texts |= {text.strip() for text in texts}
    texts |= {change(text) for text in texts for change in (str.lower, str.upper, str.title, str.capitalize)}
    texts |= {spaced for text in texts for spaced in (f" {text}", f"{text} ")} if len(texts) < 2000 else set()
    return {text: category_number(text, numbers) for text in sorted(texts)}


def _write_encoding(sketch: Sketch, encoding: Encoding) -> None:
    def op(kind: str, *arguments: Any) -> str:
        names = [each if isinstance(each, str) else sketch.constant(each, each.dtype) for each in arguments]
        special: dict[str, tuple[str, dict[str, Any]]] = {
            "Columns": ("Gather", {"axis": 1}),
            "Concat": ("Concat", {"axis": 1}),
            "Float": ("Cast", {"to": onnx.TensorProto.FLOAT}),
            "Mod": ("Mod", {"fmod": 1}),
        }
        kind, attributes = special.get(kind, (kind, {}))
        return sketch.op(kind, *names, **attributes)

    def side_by_side(names: list[str]) -> str | None:
        return op("Concat", *(sketch.op("Unsqueeze", name, sketch.whole(1)) for name in names)) if names else None

    numbers = [sketch.op("Cast", column.name, to=onnx.TensorProto.DOUBLE) for column in encoding.numeric]
    codes = []
    for column, known in zip(encoding.categorical, encoding.numbers, strict=True):
        table = _spellings(column, known)
        look_up: dict[str, Any] = {
            "keys_strings": list(table),
            "values_int64s": list(table.values()),
            "default_int64": UNSEEN,
        }
        codes.append(sketch.op("LabelEncoder", column.name, domain=ML, **look_up))
    sketch.op("Identity", encoding(side_by_side(numbers), side_by_side(codes), op), output=_ENCODED)


def _require_same_encoding(model: onnx.ModelProto, encoding: Encoding) -> None:
    """On values from all over each column's range, an empty cell and an unseen category."""
    spans = [
        np.append(np.quantile(column.span or (0, 1), np.linspace(0, 1, 15)), np.nan) for column in encoding.numeric
    ]
    feed = {column.name: span.astype(_TYPES[column.kind]) for column, span in zip(encoding.numeric, spans, strict=True)}
    numbers = np.array(list(feed.values()), np.float64).reshape(-1, 16).T
    feed |= {each.name: np.resize(np.array(["", "\1", *each.categories], object), 16) for each in encoding.categorical}
    pairs = zip(encoding.categorical, encoding.numbers, strict=True)
    codes = np.array([[category_number(cell, known) for cell in feed[each.name]] for each, known in pairs], np.int64)
    (found,) = open_session(part_of(model.SerializeToString(), list(feed), _ENCODED) or b"").run(None, feed)
    if not np.allclose(found, encoding(numbers, codes.reshape(-1, 16).T), atol=1e-6):
        raise ZooError("its encoding differs from the zoo's.")


def taking_raw_columns(model: onnx.ModelProto, _path: Path, described: Input) -> onnx.ModelProto:
    graph, encoding = model.graph, encoding_of(described)
    nodes, names = list(graph.node), {column.name for column in encoding.columns}
    # Columns and the model's own values share one set of names.
    inner = {name: f"zoo/{name}" for node in nodes for name in (*node.input, *node.output) if name in names}
    inner[INPUTS[0]] = _ENCODED
    for node in nodes:
        node.input[:], node.output[:] = ([inner.get(name, name) for name in each] for each in (node.input, node.output))
    for value in (*graph.initializer, *graph.value_info, *graph.output):
        value.name = inner.get(value.name, value.name)
    del graph.node[:], graph.input[:]
    for column in encoding.columns:
        kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(_TYPES[column.kind]))
        graph.input.append(onnx.helper.make_tensor_value_info(column.name, kind, ["batch"]))
    _write_encoding(Sketch(graph, "raw/"), encoding)
    graph.value_info.append(float_rows(_ENCODED, described.shape))
    graph.node.extend(nodes)
    declare_operators(model)
    _require_same_encoding(model, encoding)
    return model
