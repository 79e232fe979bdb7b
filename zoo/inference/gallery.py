"""Naming inputs after their nearest example, with no training."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePath

import numpy as np

from zoo.data.images.naming import name_classes
from zoo.errors import ZooError
from zoo.inference.embeddings import stored_embeddings
from zoo.inference.predictor import Predictor
from zoo.inference.preparing import Batch, OnError, raise_it
from zoo.tasks.base import Columns
from zoo.tasks.chances import sigmoid
from zoo.trust.pictures import unit_rows


def _file_id(name: str) -> tuple[int, int] | None:
    """The same by whichever path or link a file is reached. None for an input that is no file."""
    try:
        stat = os.stat(name)  # noqa: PTH116 (a Path for each of 100,000 files is slow)
    except OSError, ValueError:
        return None
    return stat.st_dev, stat.st_ino


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of each row's largest values, in order. The others are not sorted."""
    if count == 1:
        return values.argmax(axis=1)[:, None]
    places = np.sort(np.argpartition(-values, count - 1, axis=1)[:, :count], axis=1)
    order = np.argsort(-np.take_along_axis(values, places, axis=1), axis=1, kind="stable")
    return np.take_along_axis(places, order, axis=1)


class Gallery:
    """Known examples, embedded once. Each is named as training would name it or, in no folder, for its file.

    gallery = zoo.Gallery(zoo.Predictor("omniglot_siamese"), "known/")
    gallery.classify(["new.png"])
    """

    def __init__(self, predictor: Predictor, folder: str | Path, on_error: OnError = raise_it) -> None:
        if not Path(folder).is_dir():
            raise ZooError(f"the gallery {folder} is not a folder.")
        self.predictor = predictor
        self._rule = predictor.card.similarity
        self._by_distance = bool(self._rule and self._rule.join == "distance")
        inner, embeddings = stored_embeddings(predictor, Path(folder), on_error)
        start = os.path.join(Path(folder), "")  # noqa: PTH118
        self.files = [start + file for file in inner]
        if not self.files:
            raise ZooError(f"the gallery {folder} has no images. Give it at least one example of each class.")
        self._known = self._as_compared(embeddings)
        self._half_squares = np.einsum("ij,ij->i", self._known, self._known) / 2
        places = list(map(PurePath, inner))
        try:
            named = name_classes(places)[0]
        except ZooError as error:
            raise ZooError(
                f"the gallery {folder}: {str(error).partition(' Say ')[0]} Give it one folder a class."
            ) from None
        self.names = [name or place.stem for name, place in zip(named, places, strict=True)]

    def _as_compared(self, embeddings: np.ndarray) -> np.ndarray:
        return embeddings if self._by_distance else unit_rows(embeddings)

    def _nearest_others(self, nearness: np.ndarray, names: Sequence[str], top: int) -> np.ndarray:
        """Only the files that would be given are looked at, to see whether they are the inputs' own."""
        own, ranked = list(map(_file_id, names)), _largest(nearness, count := min(top, len(self.files)))
        for row in (row for row, file in enumerate(own) if file):
            while found := [
                place
                for place in ranked[row]
                if nearness[row, place] > -np.inf and _file_id(self.files[place]) == own[row]
            ]:
                nearness[row, found] = -np.inf
                ranked[row] = _largest(nearness[row, None], count)
        is_other = np.take_along_axis(nearness, ranked, axis=1) != -np.inf
        if not is_other[:, 0].all():
            raise ZooError(f"the gallery has no other picture than {self.files[0]} itself.")
        return ranked[:, is_other.all(axis=0)]

    def match(self, batch: Batch, top: int = 1) -> Columns:
        """The `top` nearest examples, of which an input's own file is never one.

        `confidence` is the pair model's probability of "same" or, for any other model, the cosine.
        """
        embeddings = self._as_compared(self.predictor.embedder(batch.x))
        nearness = embeddings @ self._known.T - (self._half_squares if self._by_distance else 0)
        columns: Columns = {}
        for number, nearest in enumerate(self._nearest_others(nearness, batch.names, top).T, 1):
            known, suffix = self._known[nearest], f"_{number}" if number > 1 else ""
            parts = np.square(embeddings - known) if self._by_distance else embeddings * known
            measure = parts.sum(axis=1, dtype=float)
            measure = sigmoid(self._rule.scale * measure + self._rule.offset) if self._rule else measure
            columns[f"prediction{suffix}"] = [self.names[index] for index in nearest]
            columns[f"confidence{suffix}"] = measure.round(6).tolist()
            columns[f"nearest{suffix}"] = [self.files[index] for index in nearest]
        return columns

    def classify(self, inputs: object) -> list[str]:
        """The class of each input's nearest example."""
        return [name for batch in self.predictor.batches(inputs) for name in self.match(batch)["prediction"]]
