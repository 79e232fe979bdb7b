"""Predictions for any number of inputs, a batch at a time."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

import numpy as np

from zoo.errors import ZooError
from zoo.inference.gallery import Gallery
from zoo.inference.predictor import Predictor
from zoo.inference.preparing import Batch, OnError, batches
from zoo.runs.card import Input
from zoo.tasks.base import Columns


def _aligned(group: list[list[str]], described: Input, on_error: OnError) -> Iterator[tuple[Batch, ...]]:
    """A batch for each input of the model, for as long as all of them can be read."""
    errors: list[ZooError] = []

    def report(error: ZooError) -> None:
        errors[:] = [error]
        on_error(error)

    for found in zip_longest(*(batches(names, described, report) for names in group)):
        if all(found) and len({len(batch.x) for batch in found}) == 1:
            yield found
        elif not errors:
            report(ZooError(f"{' and '.join(names[0] for names in group)} hold different numbers of inputs."))


def predictions(
    predictor: Predictor, inputs: list[str], on_error: OnError, top: int, probabilities: bool, gallery: Path | None
) -> Iterator[tuple[np.ndarray, Columns]]:
    """Each batch as the model saw it, and its columns of results."""
    task, described = predictor.task, predictor.card.input
    if gallery:
        known = Gallery(predictor, gallery, on_error)
        for batch in batches(inputs, described, on_error):
            yield batch.x, {"input": batch.names} | known.match(batch.x)
        return
    for group in task.group_files(inputs):
        for found in _aligned(group, described, on_error):
            arrays = [batch.x for batch in found]
            names: Columns = {name: batch.names for name, batch in zip(task.inputs, found, strict=True)}
            yield np.stack(arrays, axis=1), names | task.columns(predictor.network(*arrays), top, probabilities)
