"""Parts of an ONNX graph."""

from typing import Any

from zoo.surgery.layer_names import OUTPUT, PREPARED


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
    """A raw file from where its own resizing ends. Any other file as it is."""
    inputs = session.get_inputs()
    if all(each.type == "tensor(float)" and each.shape[0] != 1 for each in inputs):
        return graph
    return part_of(graph, [PREPARED + each.name for each in inputs], OUTPUT) or graph
