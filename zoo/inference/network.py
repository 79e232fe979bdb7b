"""An ONNX graph as a function of arrays."""

import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from zoo._utils.machine import cores
from zoo.formats.sessions import open_session, open_tuned

_VALUES_A_CALL = 2**16  # Few enough for a small network's activations to stay in the CPU's cache.
_LARGE_MODEL_BYTES = 4 * 2**20


class Network:
    """An ONNX graph that takes batches of any size."""

    def __init__(self, graph: bytes | Path) -> None:
        """A path is of a file that `write_tuned` made."""
        # A large model shares each call among the cores. A small one is quicker with a batch on each core.
        self._side_by_side = isinstance(graph, bytes) and len(graph) < _LARGE_MODEL_BYTES and cores() > 1
        threads = 1 if self._side_by_side else None
        self._session = open_session(graph, threads) if isinstance(graph, bytes) else open_tuned(graph)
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
