"""A model of stock layers as ONNX, layer by layer. That takes a twentieth of the time that tracing does."""

from collections import Counter
from dataclasses import replace
from typing import Any

import onnx

from zoo._utils.libraries import keras
from zoo.formats.onnx_files import sequences  # noqa: F401 (it adds rules)
from zoo.formats.onnx_files.forests import forests, write_forest
from zoo.formats.onnx_files.rules import RULES, Call, require
from zoo.formats.onnx_files.sketch import Sketch, Value, declare_operators, empty_model, float_rows
from zoo.surgery.blocks import embedding_step, own_features_step
from zoo.surgery.graph import Graph, Step, is_stock
from zoo.surgery.layer_names import EMBEDDING, INPUTS, OUTPUT, OWN_FEATURES

_CONVOLUTIONS = ("Conv2D", "DepthwiseConv2D")


def _kind(step: Step) -> str:
    return type(step.layer).__name__


def _is(step: Step | None, activation: str) -> bool:
    return bool(step) and getattr(getattr(step.layer, "activation", None), "__name__", "") == activation  # type: ignore[union-attr]


def _mergers(graph: Graph) -> tuple[dict[Step, dict[str, Any]], set[Step]]:
    """What steps take over from their neighbours, and those neighbours, which are then left out."""
    makers = {step.outputs[0]: step for step in graph.steps}
    readers = Counter([graph.output, *(number for step in graph.steps for number in step.inputs)])
    taken: dict[Step, dict[str, Any]] = {}
    merged = set()
    for step in graph.steps:
        if not (before := makers.get(step.inputs[0])) or readers[step.inputs[0]] > 1:
            continue
        if _kind(step) == "BatchNormalization" and _kind(before) in _CONVOLUTIONS:
            if _is(before, "linear") and step.layer.axis in (-1, 3):
                taken.setdefault(before, {})["norm"] = step.layer
                merged.add(step)
        elif _kind(before) == "ZeroPadding2D" and getattr(step.layer, "padding", "") == "valid":
            # A pool pads with minus infinity, which after a ReLU is as good as zero.
            is_pool = _kind(step) == "MaxPooling2D" and _is(makers.get(before.inputs[0]), "relu")
            if _kind(step) in _CONVOLUTIONS or (
                is_pool and max(map(max, before.layer.padding)) < min(step.layer.pool_size)
            ):
                taken.setdefault(step, {})["padding"] = before.layer.padding
                merged.add(before)
    return taken, merged


def direct_model(graph: Graph, shape: tuple[int, ...]) -> onnx.ModelProto:
    """Raises `NoRule` if it cannot."""
    written = empty_model()
    require(
        all(is_stock(step.layer) and _kind(step) in RULES and None not in step.output_shape for step in graph.steps)
    )
    sketch, (taken, merged) = Sketch(written.graph), _mergers(graph)
    names = {own_features_step(graph): OWN_FEATURES, embedding_step(graph): EMBEDDING}

    trees = {steps[-1]: steps for steps in forests(graph)}
    merged |= {step for steps in trees.values() for step in steps}

    def write(step: Step, inputs: list[Value]) -> Value:
        if step in trees:
            return Value(write_forest(sketch, inputs[0].name, trees[step]), step.output_shape)
        require(_kind(step) in ("Add", "Subtract", "Multiply") or isinstance(step.layer, keras.Layer))
        value = inputs[0] if step in merged else RULES[_kind(step)](Call(sketch, step, inputs, **taken.get(step, {})))
        if step in names:
            # Other programs see one output. The embedding is a named value, where `Predictor` can cut the graph.
            written.graph.value_info.append(float_rows(names[step], value.shape))
            name = sketch.op("Identity", sketch.laid_out(value, False), output=names[step])
            return replace(value, name=name, channels_first=False)
        return value

    inputs = [Value(name, shape) for name in INPUTS[: len(graph.inputs)]]
    output = graph.run(inputs, write)[graph.output]
    sketch.op("Identity", sketch.laid_out(output, False), output=OUTPUT)
    written.graph.input.extend(float_rows(value.name, shape) for value in inputs)
    written.graph.output.append(float_rows(OUTPUT, output.shape))
    declare_operators(written)
    return written
