"""Parts of an ONNX graph."""

from typing import Any

from zoo.errors import ZooError
from zoo.surgery.layer_names import INPUTS, OUTPUT, PREPARED


def part_of(graph: bytes, inputs: list[str] | None, output: str) -> bytes | None:
    """The graph between values that it names, if it names them. By default it starts from its first input."""
    import onnx

    model = onnx.load_from_string(graph)
    if output not in [value.name for value in (*model.graph.value_info, *model.graph.output)]:
        return None
    return (
        onnx.utils.Extractor(model).extract_model(inputs or [model.graph.input[0].name], [output]).SerializeToString()
    )


def without_preparation(graph: bytes, session: Any) -> bytes:
    """A raw file from where its own resizing or encoding ends. Any other file as it is."""
    inputs = session.get_inputs()
    if len(inputs[0].shape) == 1:  # A table's columns, which all make one input.
        return part_of(graph, [PREPARED + INPUTS[0]], session.get_outputs()[0].name) or graph
    if all(each.type == "tensor(float)" and each.shape[0] != 1 for each in inputs):
        return graph
    return part_of(graph, [PREPARED + each.name for each in inputs], OUTPUT) or graph


def with_outputs(graph: bytes, names: list[str]) -> bytes:
    """With more of its values as outputs. Protocol buffers merge when joined, which saves parsing a large file."""

    def field(number: int, content: bytes) -> bytes:
        if len(content) > 127:
            raise ZooError("the ONNX model has a name that is too long.")
        return bytes([number << 3 | 2, len(content)]) + content

    return graph + b"".join(field(7, field(12, field(1, name.encode()))) for name in names)  # graph, output, name
