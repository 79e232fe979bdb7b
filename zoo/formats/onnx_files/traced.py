"""Any model as ONNX, by way of TensorFlow's graph and tf2onnx."""

from typing import Any

import numpy as np
import onnx
import tf2onnx

from zoo._utils.libraries import keras, tf
from zoo.formats.master import Master, frozen
from zoo.formats.onnx_files.sketch import OPSET
from zoo.surgery.blocks import embedding_step
from zoo.surgery.graph import graph_of
from zoo.surgery.layer_names import EMBEDDING, OUTPUT


def _spell_out_erfc(graph: Any) -> None:
    """tf2onnx passes it on as it is, and ONNX has only Erf. GELU is made of it."""
    places = [place for place, node in enumerate(graph.node) if node.op_type == "Erfc"]
    for place in reversed(places):
        node, result = graph.node[place], graph.node[place].output[0]
        node.op_type, node.output[0] = "Erf", f"{result}_erf"
        graph.node.insert(place + 1, onnx.helper.make_node("Sub", ["erfc_one", node.output[0]], [result]))
    if places:
        graph.initializer.append(onnx.numpy_helper.from_array(np.array(1, np.float32), "erfc_one"))


def traced_model(master: Master) -> onnx.ModelProto:
    model = master.without_randomness
    step = embedding_step(graph_of(model))
    embedding = [step.node.outputs[0]] if step and step.layer in model.layers else []
    both = keras.Model(model.inputs, [model.outputs[0], *embedding])
    serve = tf.function(lambda *x: both(list(x), training=False), input_signature=master.signature, autograph=False)
    function = frozen(serve)
    inputs, outputs = ([tensor.name for tensor in each] for each in (function.inputs, function.outputs))
    names = dict(zip([*inputs, *outputs], [*(spec.name for spec in master.signature), OUTPUT, EMBEDDING], strict=False))
    options = {"input_names": inputs, "output_names": outputs, "opset": OPSET, "tensors_to_rename": names}
    written = tf2onnx.convert.from_graph_def(function.graph.as_graph_def(), **options)[0]
    _spell_out_erfc(written.graph)
    written.graph.value_info.extend(written.graph.output[1:])
    del written.graph.output[1:]
    return written
