"""A frozen backbone on ONNX Runtime, which needs no tracing, and in float32 is up to a third faster than TensorFlow."""

from collections.abc import Callable

import numpy as np

from zoo._utils import interrupts, machine
from zoo.data.examples import Examples
from zoo.formats.onnx_files.direct import direct_model
from zoo.formats.onnx_files.sketch import NoRule
from zoo.formats.sessions import open_session
from zoo.surgery.graph import Graph
from zoo.surgery.layer_names import INPUTS


def on_onnx_runtime(graph: Graph, shape: tuple[int, ...], batch_size: int) -> Callable[[Examples], np.ndarray] | None:
    """From examples to the graph's outputs. None if one of its layers cannot be written directly."""
    try:
        session = open_session(direct_model(graph, shape).SerializeToString(), machine.own_cores())
    except NoRule:
        return None

    def run(batch: Examples) -> np.ndarray:
        interrupts.check()
        return session.run(None, {INPUTS[0]: batch.x.astype(np.float32)})[0]

    return lambda examples: np.concatenate(list(map(run, examples.batches(batch_size))))
