"""ONNX files, by way of tf2onnx."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from zoo._utils.libraries import keras, tf
from zoo._utils.processes import environment
from zoo.formats.master import Inputs, Master, frozen
from zoo.formats.sessions import open_session
from zoo.surgery.graph import graph_of
from zoo.surgery.layer_names import EMBEDDING, FEATURES, OUTPUT, SHARED_EMBEDDING

_LARGE_KERNEL = 2**14


def _with_embedding(model: keras.Model) -> keras.Model:
    """The same layers, with the embedding as a second output if the model has one."""
    graph, names = graph_of(model), (SHARED_EMBEDDING, f"left_{EMBEDDING}", FEATURES)
    named = (step for step in graph.steps if step.layer.name in names and step.layer in model.layers)
    own = [step.node.outputs[0] for step in named if graph.up_to(step.outputs[0]).inputs == graph.inputs[:1]]
    return keras.Model(model.inputs, [model.outputs[0], *own[:1]])


def _converted(master: Master, kernels: dict[str, Any]) -> Any:
    """The ONNX model, with `kernels` as further inputs. The converters copy what they are given some twenty times."""
    import tf2onnx

    model, count = _with_embedding(master.without_randomness), len(master.signature)

    def serve(*inputs: Any) -> Any:
        with keras.StatelessScope(list(zip(kernels.values(), inputs[count:], strict=True))):
            return model(list(inputs[:count]), training=False)

    specs = [*master.signature, *(tf.TensorSpec(each.shape, each.dtype, name) for name, each in kernels.items())]
    function = frozen(tf.function(serve, input_signature=specs, autograph=False))
    inputs, outputs = ([tensor.name for tensor in each] for each in (function.inputs, function.outputs))
    names = dict(zip([*inputs, *outputs], [*(spec.name for spec in specs), OUTPUT, EMBEDDING], strict=False))
    options = {"input_names": inputs, "output_names": outputs, "opset": 17, "tensors_to_rename": names}
    try:
        # By default each of its optimizers works on a copy of the graph in case it fails, which is slow.
        with environment(TF2ONNX_CATCH_ERRORS="false"):
            return tf2onnx.convert.from_graph_def(function.graph.as_graph_def(), **options)[0]
    except Exception:  # One did fail, as on MobileNetV3. The slow way passes over it.
        return tf2onnx.convert.from_graph_def(function.graph.as_graph_def(), **options)[0]


def _put_in(graph: Any, name: str, kernel: np.ndarray) -> None:
    """Turn an input into a weight. A convolution's is stored as the convolution takes it."""
    import onnx

    graph.input.remove(next(each for each in graph.input if each.name == name))
    readers = [node for node in graph.node if name in node.input]
    if [node.op_type for node in readers] == ["Transpose"]:
        name, kernel = readers[0].output[0], kernel.transpose(readers[0].attribute[0].ints)
        graph.node.remove(readers[0])
    kind = onnx.helper.np_dtype_to_tensor_dtype(kernel.dtype)
    graph.initializer.add(name=name, dims=kernel.shape, data_type=kind, raw_data=kernel.tobytes())


def _spell_out_erfc(graph: Any) -> None:
    """tf2onnx passes it on as it is, and ONNX has only Erf. GELU is made of it."""
    import onnx

    places = [place for place, node in enumerate(graph.node) if node.op_type == "Erfc"]
    for place in reversed(places):
        node, result = graph.node[place], graph.node[place].output[0]
        node.op_type, node.output[0] = "Erf", f"{result}_erf"
        graph.node.insert(place + 1, onnx.helper.make_node("Sub", ["erfc_one", node.output[0]], [result]))
    if places:
        graph.initializer.append(onnx.numpy_helper.from_array(np.array(1, np.float32), "erfc_one"))


def _reshape_before_scaling(graph: Any) -> None:
    """ONNX Runtime scales a grey image one value at a time while its last axis has length 1, which takes a quarter
    of a small model's time. The reshape that moves that axis can as well come first."""
    scalars = {tensor.name for tensor in graph.initializer if not tensor.dims}
    for source in graph.input:
        chain: list[Any] = []
        name = source.name
        while len(readers := [node for node in graph.node if name in node.input]) == 1 and len(chain) < 3:
            chain.append(readers[0])
            name = readers[0].output[0]
        if [node.op_type for node in chain] == ["Mul", "Add", "Reshape"] and {
            chain[0].input[1],
            chain[1].input[1],
        } <= scalars:
            steps = [(node.op_type, node.input[1]) for node in chain]
            for node, (kind, constant) in zip(chain, [steps[2], *steps[:2]], strict=True):
                node.op_type, node.input[1] = kind, constant


def write_onnx(master: Master, path: Path) -> None:
    import onnx

    large = (each for each in master.model.weights if each.name == "kernel" and math.prod(each.shape) >= _LARGE_KERNEL)
    kernels = {f"kernel{number}": kernel for number, kernel in enumerate(large)}
    model = _converted(master, kernels)
    for name, kernel in kernels.items():
        _put_in(model.graph, name, kernel.numpy())
    _spell_out_erfc(model.graph)
    _reshape_before_scaling(model.graph)
    # Other programs see one output. The embedding stays a named value, where `Predictor` can cut the graph.
    model.graph.value_info.extend(model.graph.output[1:])
    del model.graph.output[1:]
    onnx.helper.set_model_props(
        model, {"zoo": json.dumps(master.description), "classes": json.dumps(master.description["classes"])}
    )
    path.write_bytes(model.SerializeToString())


def run_onnx(path: Path, inputs: Inputs) -> np.ndarray:
    session = open_session(path.read_bytes())
    return session.run(None, {spec.name: x for spec, x in zip(session.get_inputs(), inputs, strict=True)})[0]
