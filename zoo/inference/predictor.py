"""`zoo.Predictor`."""

from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from zoo.errors import ZooError, listing
from zoo.formats.onnx_files.parts import part_of
from zoo.inference.answers import Answers
from zoo.inference.finding import find_model, tuned_part
from zoo.inference.network import Network, is_small
from zoo.inference.plain_rows import PlainRows
from zoo.inference.preparing import Batch, as_array, batches, checked_array
from zoo.surgery.layer_names import EMBEDDING
from zoo.tasks import task_of
from zoo.tasks.base import Task
from zoo.trust.knowledge import Knowledge, read_knowledge

_MADE_AGAIN = ("network", "embedder", "_rows", "_heat_maps")


class Predictor:
    """Runs a pretrained or published model, a run or an exported .onnx file on ONNX Runtime. Threads may share one.

    For two classes or tags, `threshold` overrules the model's own. A `lazy` one loads its network only for its first
    prediction, which saves time where it only embeds.

        predictor = zoo.Predictor("mnist_best")
        predictor.predict(["seven.png", "two.jpg"])  # one row of probabilities for each input
        predictor.classify("seven.png")  # ["7"]
    """

    def __init__(self, model: str | Path, *, threshold: float | None = None, lazy: bool = False) -> None:
        found = find_model(model)
        self.folder, self.card, self._graph = found.path, found.card, found.graph
        self.classes, self._described = list(self.card.classes), self.card.input
        self.task = self.task_at(threshold)
        self.knowledge = read_knowledge(self.folder, self.card)
        graph = found.tuned or found.graph()
        if isinstance(graph, bytes) and not all(name.encode() in graph for name in self.knowledge.needs):
            self.knowledge = Knowledge()  # A file that had to be traced does not name every value.
        self.identity, self._is_small = found.identity, is_small(graph)
        if not lazy:
            self.network = Network(graph, self.knowledge.needs)

    @cached_property
    def network(self) -> Network:
        return Network(self._graph(), self.knowledge.needs)

    def __repr__(self) -> str:
        return f"<Predictor {self.card.name}: {self.card.input.kind} {self.card.input.shape}, {self.card.headline}>"

    def __getstate__(self) -> dict[str, Any]:
        """A pickle carries the model, so that it works where the run's folder is not."""
        kept = {key: value for key, value in vars(self).items() if key not in _MADE_AGAIN}
        return kept | {"_graph": partial(bytes, self._graph())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.network = Network(self._graph(), self.knowledge.needs)

    def on_cores(self, count: int) -> Predictor:
        """A twin whose calls each keep to so many cores. Threads that all call at once get more done that way."""
        if self._is_small:
            return self
        twin = object.__new__(Predictor)
        vars(twin).update(vars(self), network=Network(self._graph(), self.knowledge.needs, count))
        return twin

    def task_at(self, threshold: float | None) -> Task:
        if threshold is not None and not 0 <= threshold <= 1:
            raise ZooError(f"a threshold is a probability from 0 to 1, not {threshold}.")
        return task_of(self.card if threshold is None else task_of(self.card).with_threshold(threshold))

    @cached_property
    def _rows(self) -> PlainRows:
        return PlainRows(self._described)

    def batches(self, inputs: Any) -> Iterator[Batch]:
        """The inputs as the model takes them."""
        if self._described.kind == "table" and (plain := self._rows.batch(inputs)):
            return iter([plain])
        return (batch for batch in batches(inputs, self._described) if len(batch.x))

    def answers(self, *given: Batch, for_intervals: bool = False) -> Answers:
        """To one batch for each input of the model."""
        arrays = [batch.x for batch in given]
        found = (
            self.network.outputs_and_embeddings(*arrays)
            if for_intervals or self.knowledge.pictures
            else (self.network(*arrays), None)
        )
        return Answers(given, *found, self.knowledge, self._rows.encoding)

    def predict(self, inputs: Any, other: Any = None) -> np.ndarray:
        """One row for each input: probabilities in the order of `classes`, or values in the target's units.

        Inputs are arrays, PIL images, paths, image bytes, open files or table rows, one or many. A pair model takes
        two such, and gives the probability that each pair is the same.
        """
        if len(given := self.task.given(inputs, other)) > 1:
            return self._side_by_side(given)
        is_numbers = type(inputs) is np.ndarray and inputs.dtype.kind in "buif" and inputs.size
        if is_numbers and self._described.kind != "table":
            return self.network(checked_array(inputs, self._described))
        return _joined([self.network(batch.x) for batch in self.batches(inputs)], self.task.width)

    def _side_by_side(self, given: list[Any]) -> np.ndarray:
        arrays = [as_array(each, self._described) for each in given]
        if len({len(x) for x in arrays}) > 1:
            raise ZooError(f"each side needs as many inputs as the other, but they have {listing(map(len, arrays))}.")
        return self.network(*arrays)

    def classify(self, inputs: Any, other: Any = None) -> list[Any]:
        """The predicted class of each input. Of two classes, the threshold decides."""
        return self.task.classify(self.predict(inputs, other))

    def _up_to_the_embedding(self) -> bytes:
        if not (graph := part_of(self._graph(), None, EMBEDDING)):
            raise ZooError(f'{self.folder} has no layer named "features", so it gives no embeddings.')
        return graph

    @cached_property
    def embedder(self) -> Network:
        if self._is_small:
            return Network(self._up_to_the_embedding())
        return Network(tuned_part(f"{EMBEDDING} of {self.identity}", self._up_to_the_embedding))

    def embed(self, inputs: Any) -> np.ndarray:
        """One row for each input: a pair model's first tower's output, or what another model's head reads."""
        return _joined([self.embedder(batch.x) for batch in self.batches(inputs)], 0)

    def require(self, what: str, part: object) -> None:
        if not part:
            raise ZooError(
                f"{self.card.name} is missing what {what} needs. That is in the trust.npz of a run folder, "
                "which an older run, an export and a published model lack. Train it again."
            )

    @property
    def knows_the_familiar(self) -> bool:
        return bool(self.knowledge.pictures or self.knowledge.rows)

    def require_familiarity(self) -> None:
        self.require("the check for unfamiliar inputs", self.knows_the_familiar)

    def require_reasons(self) -> None:
        if len(self.task.inputs) > 1 or self._described.kind == "array":
            raise ZooError("reasons are given for a model of one picture, or of a table's named columns.")
        if self._described.kind == "table":
            self.require("an explanation, a few training rows,", self.knowledge.background)

    def require_intervals(self) -> None:
        if not self.task.has_intervals:
            raise ZooError(f"an interval is for a model that predicts numbers, but this one is {self.task.name}.")
        self.require("an interval, the errors on held-out examples,", self.knowledge.errors)

    def unfamiliar(self, inputs: Any) -> np.ndarray:
        """For each input, whether it is unlike what the model was trained on, so that its answer means little."""
        self.require_familiarity()
        answers = (self.answers(*[batch] * len(self.task.inputs)) for batch in self.batches(inputs))
        return np.array([bool(cause) for each in answers for cause in each.causes], bool)

    def interval(self, inputs: Any, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """The lows and the highs between which this share of the true values lie, each shaped as `predict`'s result."""
        self.require_intervals()
        found = [self.answers(batch, for_intervals=True).interval(level) for batch in self.batches(inputs)]
        return _joined([low for low, _ in found], self.task.width), _joined(
            [high for _, high in found], self.task.width
        )

    @cached_property
    def _heat_maps(self) -> Any:
        from zoo.trust.heat_maps import HeatMaps

        return HeatMaps(self._graph())

    def reasons(self, x: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """As `explain`, for prepared inputs and the model's outputs on them."""
        self.require_reasons()
        if self._described.kind == "image":
            columns = self.task.explained(outputs)
            return self._heat_maps(x, outputs.argmax(axis=1) if outputs.shape[1] == len(self.classes) else columns)
        assert self.knowledge.background
        columns, slices = self.task.explained(outputs), self._rows.encoding.slices
        return self.knowledge.background.contributions(self.network, x, outputs, columns, slices)

    def explain(self, inputs: Any) -> np.ndarray:
        """For pictures, heat maps from 0 to 1 of what speaks for the likeliest class: (n, rows, columns).

        For a table, what each used column adds to the prediction, which sums to that less the average one:
        (n, columns). The prediction is the first target, or the probability of the positive or the likeliest class.
        """
        sides = len(self.task.inputs)
        return _joined([self.reasons(each.x, self.network(*[each.x] * sides)) for each in self.batches(inputs)], 0)


def _joined(blocks: list[np.ndarray], width: int) -> np.ndarray:
    return np.concatenate(blocks) if blocks else np.empty((0, width), np.float32)
