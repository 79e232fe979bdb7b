"""Naming inputs after their nearest example, with no training."""

from pathlib import Path

import numpy as np

from zoo.data.images.naming import name_classes
from zoo.errors import ZooError
from zoo.inference.predictor import Predictor
from zoo.inference.preparing import OnError, batches, raise_it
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
        self.predictor, embeddings = predictor, []
        self.files: list[str] = []
        self._rule = predictor.card.similarity
        self._by_distance = bool(self._rule and self._rule.join == "distance")
        for batch in batches([Path(folder)], predictor.card.input, on_error, report_empty=False):
            self.files += batch.names
            embeddings.append(self._embed(batch.x))
        if not embeddings:
            raise ZooError(f"the gallery {folder} has no images. Give it at least one example of each class.")
        self._known = np.concatenate(embeddings)
        self._half_squares = np.einsum("ij,ij->i", self._known, self._known) / 2
        places = [Path(file).relative_to(folder) for file in self.files]
        try:
            named = name_classes(places)[0]
        except ZooError as error:
            raise ZooError(
                f"the gallery {folder}: {str(error).partition(' Say ')[0]} Give it one folder a class."
            ) from None
        self.names = [name or place.stem for name, place in zip(named, places, strict=True)]

    def _embed(self, x: np.ndarray) -> np.ndarray:
        embeddings = self.predictor.embedder(x)
        if self._by_distance:
            return embeddings
        return embeddings / np.maximum(np.linalg.norm(embeddings, axis=1, keepdims=True), 1e-12)

    def match(self, x: np.ndarray) -> Columns:
        """`confidence` is the pair model's probability of "same" or, for any other model, the cosine."""
        embeddings = self._embed(x)
        nearness = embeddings @ self._known.T
        nearest = (nearness - self._half_squares if self._by_distance else nearness).argmax(axis=1)
        known = self._known[nearest]
        measure = (np.square(embeddings - known) if self._by_distance else embeddings * known).sum(axis=1, dtype=float)
        if self._rule:
            measure = sigmoid(self._rule.scale * measure + self._rule.offset)
        return {
            "prediction": [self.names[index] for index in nearest],
            "confidence": measure.round(6).tolist(),
            "nearest": [self.files[index] for index in nearest],
        }

    def classify(self, inputs: object) -> list[str]:
        return [
            name for batch in batches(inputs, self.predictor.card.input) for name in self.match(batch.x)["prediction"]
        ]
