"""Predictions for any number of inputs, a batch at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from zoo.errors import ZooError
from zoo.inference.gallery import Gallery
from zoo.inference.predictor import Predictor
from zoo.inference.preparing import OnError, batches
from zoo.inference.rows import Columns, prediction_columns


def _pairs(predictor: Predictor, inputs: list[str], on_error: OnError) -> Iterator[tuple[np.ndarray, Columns]]:
    """Inputs are taken two by two. A pair with an unreadable half is left out whole, so the rest stay paired."""
    if len(inputs) == 1 and inputs[0].lower().endswith((".csv", ".tsv")):
        from zoo.data.listings import listed_pairs

        inputs = listed_pairs(Path(inputs[0]))
    if len(inputs) % 2 or any(Path(name).is_dir() for name in inputs):
        raise ZooError(
            f"a pair model compares files two by two, but the number of inputs is {len(inputs)}. Give an even "
            "number of files, or --gallery FOLDER to name each input after its nearest example."
        )
    for pair in zip(inputs[::2], inputs[1::2], strict=True):
        halves = [list(batches([name], predictor.card.input, on_error)) for name in pair]
        if all(halves) and sum(len(batch.x) for batch in halves[0]) != sum(len(batch.x) for batch in halves[1]):
            on_error(ZooError(f"{pair[0]} and {pair[1]} hold different numbers of inputs."))
        elif all(halves):
            for first, second in zip(*halves, strict=True):
                columns = prediction_columns(predictor.network(first.x, second.x), predictor.card)
                yield np.stack([first.x, second.x], axis=1), {"input": first.names, "other": second.names} | columns


def predictions(
    predictor: Predictor, inputs: list[str], on_error: OnError, top: int, probabilities: bool, gallery: Path | None
) -> Iterator[tuple[np.ndarray, Columns]]:
    """Each batch as the model saw it, and its columns of results."""
    card, known = predictor.card, Gallery(predictor, gallery, on_error) if gallery else None
    if card.input.pair and not known:
        yield from _pairs(predictor, inputs, on_error)
        return
    for batch in batches(inputs, card.input, on_error):
        columns = (
            known.match(batch.x) if known else prediction_columns(predictor.network(batch.x), card, top, probabilities)
        )
        yield batch.x, {"input": batch.names} | columns
