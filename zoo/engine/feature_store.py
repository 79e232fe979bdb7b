"""A frozen backbone's features, kept on disk by the content of the backbone and of each input.

Choosing a backbone, scaling its features and solving for a head all read them here. So does a later run on the same
pictures, whatever they are called by then, and whatever was added.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from zoo._utils.cache import cache_folder
from zoo._utils.console import say
from zoo._utils.libraries import keras
from zoo.data.disk import cached, is_whole
from zoo.data.examples import Examples
from zoo.engine.backends.chosen import backend
from zoo.engine.cpu.on_onnx_runtime import on_onnx_runtime
from zoo.engine.cpu.switch import rewrites_are_on
from zoo.engine.evaluation import Evaluator
from zoo.engine.passes import graph_forward
from zoo.surgery.graph import Graph, is_stock

_VERSION = 2
_ROWS_AN_ENTRY = 256
_NO_EFFECT = ("name", "trainable")


def _key_of(graph: Graph, half: bool) -> str:
    digest = hashlib.sha256(
        f"{_VERSION} {keras.version()} {keras.backend.backend()} {half} {rewrites_are_on()}".encode()
    )
    places = {
        number: place for place, number in enumerate([*graph.inputs, *(n for s in graph.steps for n in s.outputs)])
    }
    for step in graph.steps:
        settings = {key: value for key, value in step.layer.get_config().items() if key not in _NO_EFFECT}
        call = step.call(lambda *given, **named: [given, named], [places[number] for number in step.inputs])
        digest.update(json.dumps([type(step.layer).__name__, settings, call, step.input_shape], default=str).encode())
        for weight in step.weights:
            digest.update(np.ascontiguousarray(weight.numpy()).data)
    return digest.hexdigest()[:16]


def _digests(examples: Examples) -> np.ndarray:
    rows = (row for batch in examples.batches(64) for row in batch.x)
    return np.array([hashlib.sha256(row.tobytes()).hexdigest()[:32] for row in rows], "S32")


def _entries(key: str, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for folder in cache_folder("features").glob(f"{key}*/whole"):
        with suppress(OSError, ValueError, EOFError):  # Another process may be clearing it away.
            digests = np.load(folder / "digests.npy")
            if (useful := np.isin(digests, wanted)).any() and is_whole(folder):
                os.utime(folder.parent)
                yield digests[useful], np.load(folder / "features.npy")[useful]


def _computer(graph: Graph, shape: tuple[int, ...], half: bool) -> Callable[[Examples], np.ndarray]:
    evaluator = Evaluator(graph_forward(graph, half))
    is_float32_on_a_cpu = rewrites_are_on() and backend.on_cpu() and not half
    outputs = (is_float32_on_a_cpu and on_onnx_runtime(graph, shape, evaluator.batch_size)) or evaluator.outputs

    def compute(examples: Examples) -> np.ndarray:
        """Every batch is filled up, since a row's last digits could otherwise depend on what was stored already."""
        filled = np.arange(len(examples) + -len(examples) % evaluator.batch_size) % len(examples)
        return outputs(examples.take(filled))[: len(examples)]

    return compute


def _write(digests: np.ndarray, features: np.ndarray, folder: Path) -> None:
    np.save(folder / "digests.npy", digests)
    np.save(folder / "features.npy", features)


def stored_features(graph: Graph, examples: Examples, half: bool) -> np.ndarray:
    """The graph's output, one row an example. That of a user's own layers is not kept, since their code may change."""
    if not all(is_stock(step.layer) for step in graph.steps):
        return _computer(graph, examples.source.shape[1:], half)(examples)
    key, digests = _key_of(graph, half), _digests(examples)
    distinct, first, places = np.unique(digests, return_index=True, return_inverse=True)
    features, is_known = (
        np.empty((len(distinct), *graph.steps[-1].output_shape), np.float32),
        np.zeros(len(first), bool),
    )
    for theirs, stored in _entries(key, distinct):
        which = np.searchsorted(distinct, theirs)
        features[which], is_known[which] = stored, True
    if len(missing := np.flatnonzero(~is_known)):
        compute = _computer(graph, examples.source.shape[1:], half)
        for start in range(0, len(missing), _ROWS_AN_ENTRY):
            if len(missing) > _ROWS_AN_ENTRY:
                say(f"Computing features: {start:,} of {len(missing):,}.")
            which = missing[start : start + _ROWS_AN_ENTRY]
            features[which] = compute(examples.take(first[which]))
            name = key + hashlib.sha256(distinct[which].tobytes()).hexdigest()
            cached("features", name, partial(_write, distinct[which], features[which]))
    return features[places]
