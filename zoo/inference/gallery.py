"""Naming inputs after their nearest example, with no training."""

import os
from pathlib import Path, PurePath

import numpy as np

from zoo.data.images.naming import name_classes
from zoo.errors import ZooError
from zoo.inference.embeddings import stored_embeddings
from zoo.inference.predictor import Predictor
from zoo.inference.preparing import Batch, OnError, raise_it
from zoo.tasks.base import Columns
from zoo.tasks.chances import sigmoid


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
        self.files, embeddings = stored_embeddings(predictor, Path(folder), on_error)
        if not self.files:
            raise ZooError(f"the gallery {folder} has no images. Give it at least one example of each class.")
        self._known = self._as_compared(embeddings)
        self._half_squares = np.einsum("ij,ij->i", self._known, self._known) / 2
        root, start = Path(folder).resolve(), len(os.path.join(Path(folder), ""))  # noqa: PTH118
        self._places = {f"{root}{os.sep}{file[start:]}": place for place, file in enumerate(self.files)}
        places = [PurePath(file[start:]) for file in self.files]
        try:
            named = name_classes(places)[0]
        except ZooError as error:
            raise ZooError(
                f"the gallery {folder}: {str(error).partition(' Say ')[0]} Give it one folder a class."
            ) from None
        self.names = [name or place.stem for name, place in zip(named, places, strict=True)]

    def _as_compared(self, embeddings: np.ndarray) -> np.ndarray:
        if self._by_distance:
            return embeddings
        return embeddings / np.maximum(np.linalg.norm(embeddings, axis=1, keepdims=True), 1e-12)

    def match(self, batch: Batch, top: int = 1) -> Columns:
        """The `top` nearest examples, of which an input's own file is never one.

        `confidence` is the pair model's probability of "same" or, for any other model, the cosine.
        """
        embeddings = self._as_compared(self.predictor.embedder(batch.x))
        nearness = embeddings @ self._known.T - (self._half_squares if self._by_distance else 0)
        own = [(row, self._places.get(os.path.realpath(name))) for row, name in enumerate(batch.names)]
        own = [(row, place) for row, place in own if place is not None]
        for row, place in own:
            nearness[row, place] = -np.inf
        if not (count := min(top, len(self.files) - bool(own))):
            raise ZooError(f"the gallery has no other picture than {self.files[0]} itself.")
        columns: Columns = {}
        ranked = nearness.argmax(axis=1)[:, None] if count == 1 else np.argsort(-nearness, axis=1, kind="stable")
        for number, nearest in enumerate(ranked[:, :count].T, 1):
            known, suffix = self._known[nearest], f"_{number}" if number > 1 else ""
            parts = np.square(embeddings - known) if self._by_distance else embeddings * known
            measure = parts.sum(axis=1, dtype=float)
            measure = sigmoid(self._rule.scale * measure + self._rule.offset) if self._rule else measure
            columns[f"prediction{suffix}"] = [self.names[index] for index in nearest]
            columns[f"confidence{suffix}"] = measure.round(6).tolist()
            columns[f"nearest{suffix}"] = [self.files[index] for index in nearest]
        return columns

    def classify(self, inputs: object) -> list[str]:
        return [name for batch in self.predictor.batches(inputs) for name in self.match(batch)["prediction"]]
