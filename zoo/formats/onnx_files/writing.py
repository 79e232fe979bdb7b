"""The ONNX file of a model."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo.formats.master import Inputs, Master
from zoo.formats.onnx_files.parts import without_preparation
from zoo.formats.sessions import open_session
from zoo.surgery.graph import graph_of

type Change = Callable[[Any, Path], Any]
"""From an ONNX model, and a path that it may use meanwhile, to another form of the model."""


def onnx_model(master: Master) -> Any:
    import onnx

    from zoo.formats.onnx_files.direct import direct_model
    from zoo.formats.onnx_files.sketch import NoRule

    try:
        model = direct_model(graph_of(master.without_randomness), master.sample[0].shape[1:])
    except NoRule:
        from zoo.formats.onnx_files.traced import traced_model

        model = traced_model(master)
    description = master.description
    onnx.helper.set_model_props(model, {"zoo": json.dumps(description), "classes": json.dumps(description["classes"])})
    return model


def write_onnx(master: Master, path: Path, changes: Sequence[Change] = ()) -> None:
    model = onnx_model(master)
    for change in changes:
        model = change(model, path)
    path.write_bytes(model.SerializeToString())


def answers_of(graph: bytes, inputs: Inputs) -> np.ndarray:
    session = open_session(graph)
    if (inner := without_preparation(graph, session)) is not graph:
        session = open_session(inner)
    names, starts = [spec.name for spec in session.get_inputs()], range(0, len(inputs[0]), 16)
    feeds = ({name: x[start : start + 16] for name, x in zip(names, inputs, strict=True)} for start in starts)
    return np.concatenate([session.run(None, feed)[0] for feed in feeds])


def run_onnx(path: Path, inputs: Inputs) -> np.ndarray:
    return answers_of(path.read_bytes(), inputs)
