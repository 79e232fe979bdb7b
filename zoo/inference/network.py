"""An ONNX graph as a function of arrays."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from zoo._utils.machine import cores
from zoo.formats.onnx_files.parts import with_outputs
from zoo.formats.sessions import open_session, open_tuned

_VALUES_A_CALL = 2**16  # Few enough for a small network's activations to stay in the CPU's cache.
_LARGE_MODEL_BYTES = 4 * 2**20


def is_small(graph: bytes | Path) -> bool:
    return isinstance(graph, bytes) and len(graph) < _LARGE_MODEL_BYTES


class Network:
    """An ONNX graph that takes batches of any size."""

    def __init__(self, graph: bytes | Path, more: Sequence[str] = (), threads: int | None = None) -> None:
        """A path is of a file that `write_tuned` made. `more` are inner values that it can give too."""
        self._more = list(more)
        graph = with_outputs(graph, self._more) if isinstance(graph, bytes) and self._more else graph
        self.is_small = is_small(graph)
        # A large model shares each call among the cores. A small one is quicker with a batch on each core.
        self._side_by_side = self.is_small and cores() > 1
        threads = 1 if self._side_by_side else threads
        self._session = open_session(graph, threads) if isinstance(graph, bytes) else open_tuned(graph)
        specs = self._session.get_inputs()
        self._inputs, self._outputs = [spec.name for spec in specs], [self._session.get_outputs()[0].name]
        self._rows = max(_VALUES_A_CALL // math.prod(specs[0].shape[1:]), 4 if self._side_by_side else 16)

    def _call(self, names: list[str], *arrays: np.ndarray) -> list[np.ndarray]:
        feed = {name: x.astype(np.float32, copy=False) for name, x in zip(self._inputs, arrays, strict=True)}
        return self._session.run(names, feed)

    def _run(self, names: list[str], arrays: tuple[np.ndarray, ...]) -> list[np.ndarray]:
        if len(arrays[0]) <= self._rows:
            return self._call(names, *arrays)
        pieces = [[x[start : start + self._rows] for start in range(0, len(x), self._rows)] for x in arrays]
        with ThreadPoolExecutor(cores() if self._side_by_side else 1) as pool:
            return list(map(np.concatenate, zip(*pool.map(partial(self._call, names), *pieces), strict=True)))

    def __call__(self, *arrays: np.ndarray) -> np.ndarray:
        return self._run(self._outputs, arrays)[0]

    def outputs_and_embeddings(self, *arrays: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """From one pass."""
        outputs, *more = self._run(self._outputs + self._more, arrays)
        return outputs, more[0] if more else None
