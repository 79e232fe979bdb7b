"""`zoo.Predictor`."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from zoo._utils.machine import cores
from zoo._utils.names import ONNX
from zoo.errors import ZooError, listing
from zoo.formats.sessions import open_session
from zoo.inference.preparing import as_array, batches, checked_array
from zoo.runs.folder import checked_file, open_run
from zoo.surgery.layer_names import EMBEDDING, INPUTS
from zoo.tasks import task_of

_VALUES_A_CALL = 2**16  # Few enough for a small network's activations to stay in the CPU's cache.
_LARGE_MODEL_BYTES = 4 * 2**20


class Network:
    """An ONNX graph that takes batches of any size."""

    def __init__(self, graph: bytes) -> None:
        # A large model shares each call among the cores. A small one is quicker with a batch on each core.
        self._side_by_side = len(graph) < _LARGE_MODEL_BYTES and cores() > 1
        self._session = open_session(graph, threads=1 if self._side_by_side else None)
        specs = self._session.get_inputs()
        self._inputs, self._outputs = [spec.name for spec in specs], [self._session.get_outputs()[0].name]
        self._rows = max(_VALUES_A_CALL // math.prod(specs[0].shape[1:]), 4 if self._side_by_side else 16)

    def _call(self, *arrays: np.ndarray) -> np.ndarray:
        feed = {name: x.astype(np.float32, copy=False) for name, x in zip(self._inputs, arrays, strict=True)}
        return self._session.run(self._outputs, feed)[0]

    def __call__(self, *arrays: np.ndarray) -> np.ndarray:
        if len(arrays[0]) <= self._rows:
            return self._call(*arrays)
        pieces = [[x[start : start + self._rows] for start in range(0, len(x), self._rows)] for x in arrays]
        with ThreadPoolExecutor(cores() if self._side_by_side else 1) as pool:
            return np.concatenate(list(pool.map(self._call, *pieces)))


class Predictor:
    """Runs a pretrained model or a run on ONNX Runtime, without TensorFlow. Threads may share one.

    predictor = zoo.Predictor("mnist_best")
    predictor.predict(["seven.png", "two.jpg"])   # one row of probabilities for each input
    predictor.classify("seven.png")               # ["7"]
    """

    def __init__(self, model: str | Path) -> None:
        self.folder, self.card = open_run(model)
        self.classes = list(self.card.classes)
        self.task, self._described = task_of(self.card), self.card.input
        self._carried: bytes | None = None
        self.network = Network(self._graph())

    def __repr__(self) -> str:
        return f"<Predictor {self.card.name}: {self.card.input.kind} {self.card.input.shape}, {self.card.headline}>"

    def _graph(self) -> bytes:
        return self._carried or checked_file(self.folder, self.card, ONNX).read_bytes()

    def __getstate__(self) -> dict[str, Any]:
        """A pickle carries the model, so that it works where the run's folder is not."""
        return {key: value for key, value in vars(self).items() if not isinstance(value, Network)} | {
            "_carried": self._graph()
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.network = Network(self._graph())

    def predict(self, inputs: Any, other: Any = None) -> np.ndarray:
        """One row for each input: probabilities in the order of `classes`, or values in the target's units.

        Inputs are arrays, PIL images, paths or table rows, one or many. A pair model takes two such, and
        gives the probability that each pair is the same.
        """
        if len(given := self.task.given(inputs, other)) > 1:
            return self._side_by_side(given)
        is_numbers = type(inputs) is np.ndarray and inputs.dtype.kind in "buif" and inputs.size
        if is_numbers and self._described.kind != "table":
            return self.network(checked_array(inputs, self._described))
        return self._over_batches(self.network, inputs, self.task.width)

    def _over_batches(self, network: Network, inputs: Any, width: int) -> np.ndarray:
        found = [network(batch.x) for batch in batches(inputs, self._described) if len(batch.x)]
        return np.concatenate(found) if found else np.empty((0, width), np.float32)

    def _side_by_side(self, given: list[Any]) -> np.ndarray:
        arrays = [as_array(each, self._described) for each in given]
        if len({len(x) for x in arrays}) > 1:
            raise ZooError(f"each side needs as many inputs as the other, but they have {listing(map(len, arrays))}.")
        return self.network(*arrays)

    def classify(self, inputs: Any, other: Any = None) -> list[Any]:
        """The predicted class of each input. Of two classes, the card's threshold decides."""
        return self.task.classify(self.predict(inputs, other))

    @cached_property
    def embedder(self) -> Network:
        import onnx

        model = onnx.load_from_string(self._graph())
        if not any(value.name == EMBEDDING for value in model.graph.value_info):
            raise ZooError(f'{self.folder} has no layer named "features", so it gives no embeddings.')
        return Network(onnx.utils.Extractor(model).extract_model([INPUTS[0]], [EMBEDDING]).SerializeToString())

    def embed(self, inputs: Any) -> np.ndarray:
        """One row for each input: a pair model's first tower's output, or what another model's head reads."""
        return self._over_batches(self.embedder, inputs, 0)
