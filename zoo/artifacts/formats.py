"""How each format is written, and how it is run again."""

from __future__ import annotations

import json
import logging
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from zoo.artifacts.opening import open_model_file
from zoo.artifacts.sessions import open_session
from zoo.backend import keras, tf
from zoo.graph import graph_of, is_stock, leaf_layers
from zoo.processes import environment
from zoo.runs.card import Card, Input

DESCRIPTION = "zoo.json"
_TRAVELS = {"name", "task", "classes", "targets", "positive", "threshold", "input", "similarity"}
Inputs = list[np.ndarray]


@dataclass
class Master:
    """The model that exports are made from, and inputs to try them on."""

    model: keras.Model
    card: Card
    sample: Inputs

    @property
    def description(self) -> str:
        """What travels inside each file: the class names, and how an input is prepared."""
        return json.dumps(self.card.model_dump(mode="json", include=_TRAVELS))

    @cached_property
    def expected(self) -> np.ndarray:
        return call(self.model, self.sample)

    @cached_property
    def signature(self) -> list[Any]:
        names = ["input", "other"][: len(self.sample)]
        return [tf.TensorSpec([None, *self.card.input.shape], tf.float32, name) for name in names]

    @cached_property
    def _without_randomness(self) -> keras.Model:
        """`Random*` layers do nothing at inference, but still draw numbers, which cannot be exported."""

        def is_idle(layer: Any) -> bool:
            is_random = is_stock(layer) and type(layer).__name__.startswith(("Random", "Rand"))
            return is_random and not isinstance(layer, keras.layers.RandomCrop)

        if not any(map(is_idle, leaf_layers(self.model))):
            return self.model
        graph = graph_of(self.model)
        inputs = [keras.Input(self.card.input.shape) for _ in graph.inputs]
        values = graph.run(
            inputs, lambda step, values: values[0] if is_idle(step.layer) else step.call(step.layer, values)
        )
        return keras.Model(inputs if len(inputs) > 1 else inputs[0], values[graph.output])

    @cached_property
    def function(self) -> Any:
        """The model in inference mode. `model.export` would leave `Random*` layers switched on."""
        model = self._without_randomness

        def serve(*inputs: Any) -> Any:
            return model(inputs[0] if len(inputs) == 1 else list(inputs), training=False)

        return tf.function(serve, input_signature=self.signature, autograph=False)

    @cached_property
    def function_with_embedding(self) -> Any:
        """The same, with the embedding as a second result if the model has one."""
        model, names = self._without_randomness, ("tower_embedding", "left_embedding", "features")
        graph = graph_of(model)
        named = (step for step in graph.steps if step.layer.name in names and step.layer in model.layers)
        step = next((step for step in named if graph.up_to(step.outputs[0]).inputs == graph.inputs[:1]), None)
        if step is None:
            return self.function
        both = keras.Model(model.inputs, [model.outputs[0], step.node.outputs[0]])
        return tf.function(lambda *inputs: both(list(inputs)), input_signature=self.signature, autograph=False)

    @staticmethod
    def frozen(function: Any) -> Any:
        """With its variables as constants. Otherwise those of a `Normalization` layer would become inputs."""
        from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

        return convert_variables_to_constants_v2(function.get_concrete_function())


def random_inputs(described: Input) -> Inputs:
    """Something to compare an export with its master on, when there is no real data."""
    rng = np.random.default_rng(0)
    return [np.float32(rng.random((8, *described.shape)) * (described.white or 1)) for _ in range(1 + described.pair)]  # type: ignore[misc]


def call(model: keras.Model, inputs: Inputs) -> np.ndarray:
    return np.asarray(model(inputs[0] if len(inputs) == 1 else inputs, training=False))


@contextmanager
def without_advice() -> Iterator[None]:
    """Libraries log advice on saving, such as that `.h5` is old, which is no concern of our users."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)


def attach(path: Path, files: dict[str, str]) -> None:
    """Add files to a zip archive, or append such an archive to another kind of file."""
    with zipfile.ZipFile(path, "a") as archive:
        for name, text in files.items():
            archive.writestr(name, text)


def write_keras(master: Master, path: Path) -> None:
    master.model.save(path)
    attach(path, {DESCRIPTION: master.description})


def write_h5(master: Master, path: Path) -> None:
    import h5py

    master.model.save(path, include_optimizer=False)
    with h5py.File(path, "a") as file:
        file.attrs["zoo"] = master.description


def run_keras(path: Path, inputs: Inputs) -> np.ndarray:
    return call(open_model_file(path), inputs)


def write_saved_model(master: Master, path: Path) -> None:
    module = tf.Module()
    module.weights = [variable.value for variable in master.model.variables]
    module.serve = master.function
    tf.saved_model.save(module, str(path), signatures={"serve": module.serve, "serving_default": module.serve})
    (path / "assets.extra").mkdir()
    (path / "assets.extra" / DESCRIPTION).write_text(master.description)


def run_saved_model(path: Path, inputs: Inputs) -> np.ndarray:
    loaded = tf.saved_model.load(str(path))  # It owns the variables, so it must outlive the call.
    return loaded.serve(*inputs).numpy()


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
    import tf2onnx

    frozen = master.frozen(master.function_with_embedding)
    inputs, outputs = [tensor.name for tensor in frozen.inputs], [tensor.name for tensor in frozen.outputs]
    names = dict(zip(inputs, ("input", "other"), strict=False)) | dict(
        zip(outputs, ("output", "embedding"), strict=False)
    )
    options = {"input_names": inputs, "output_names": outputs, "opset": 17, "tensors_to_rename": names}
    try:
        # By default each of its optimizers works on a copy of all the weights in case it fails, which is slow.
        with environment(TF2ONNX_CATCH_ERRORS="false"):
            graph, _ = tf2onnx.convert.from_graph_def(frozen.graph.as_graph_def(), **options)
    except Exception:  # One did fail, as on MobileNetV3. The slow way passes over it.
        graph, _ = tf2onnx.convert.from_graph_def(frozen.graph.as_graph_def(), **options)
    _reshape_before_scaling(graph.graph)
    # Other programs see one output. The embedding stays a named value, where `Predictor` can cut the graph.
    graph.graph.value_info.extend(graph.graph.output[1:])
    del graph.graph.output[1:]
    onnx.helper.set_model_props(graph, {"zoo": master.description, "classes": json.dumps(master.card.classes)})
    path.write_bytes(graph.SerializeToString())


def run_onnx(path: Path, inputs: Inputs) -> np.ndarray:
    session = open_session(path.read_bytes())
    return session.run(None, {spec.name: x for spec, x in zip(session.get_inputs(), inputs, strict=True)})[0]


@dataclass(frozen=True)
class Format:
    file: str
    """Its name in a run folder. Keras goes by the suffix, so a file is always written under this name first."""
    write: Callable[[Master, Path], None]
    run: Callable[[Path, Inputs], np.ndarray]
    needs_tensorflow: bool = False


RUN_FORMATS = {
    "keras": Format("model.keras", write_keras, run_keras),
    "h5": Format("model.h5", write_h5, run_keras),
    "savedmodel": Format("saved_model", write_saved_model, run_saved_model, needs_tensorflow=True),
    "onnx": Format("model.onnx", write_onnx, run_onnx, needs_tensorflow=True),
}
