"""`zoo.Predictor`."""

from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from zoo.errors import ZooError, listing
from zoo.formats.onnx_files.parts import part_of
from zoo.inference.finding import find_model
from zoo.inference.network import Network
from zoo.inference.preparing import as_array, batches, checked_array
from zoo.surgery.layer_names import EMBEDDING
from zoo.tasks import task_of


class Predictor:
    """Runs a pretrained or published model, a run or an exported .onnx file on ONNX Runtime. Threads may share one.

    predictor = zoo.Predictor("mnist_best")
    predictor.predict(["seven.png", "two.jpg"])   # one row of probabilities for each input
    predictor.classify("seven.png")               # ["7"]
    """

    def __init__(self, model: str | Path) -> None:
        found = find_model(model)
        self.folder, self.card, self._graph = found.path, found.card, found.graph
        self.classes = list(self.card.classes)
        self.task, self._described = task_of(self.card), self.card.input
        self.network = Network(found.tuned or found.graph())

    def __repr__(self) -> str:
        return f"<Predictor {self.card.name}: {self.card.input.kind} {self.card.input.shape}, {self.card.headline}>"

    def __getstate__(self) -> dict[str, Any]:
        """A pickle carries the model, so that it works where the run's folder is not."""
        kept = {key: value for key, value in vars(self).items() if not isinstance(value, Network)}
        return kept | {"_graph": partial(bytes, self._graph())}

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
        if not (graph := part_of(self._graph(), None, EMBEDDING)):
            raise ZooError(f'{self.folder} has no layer named "features", so it gives no embeddings.')
        return Network(graph)

    def embed(self, inputs: Any) -> np.ndarray:
        """One row for each input: a pair model's first tower's output, or what another model's head reads."""
        return self._over_batches(self.embedder, inputs, 0)
