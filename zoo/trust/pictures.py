"""Whether a picture is like those that a model was trained on: by the cosine to the nearest of them (Sun et al., 2022).

Photos are compared by the model's own embedding. Handwriting is centred and sized alike, so it is compared by its
pixels, where a network of digits would see a digit in anything.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

MOST_EXAMPLES = 1000
_MOST_VALUES = 3_000_000
_SHARE_MARKED = 0.02
_MARGIN = 0.85
"""Later photos come from other days and places, so they may be this much less like the nearest one."""
_STROKES = 48


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def _as_bytes(rows: np.ndarray) -> np.ndarray:
    return np.round(127 * rows / np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-12)).astype(np.int8)


@dataclass(frozen=True)
class KnownPictures:
    by_embedding: bool
    centre: np.ndarray
    directions: np.ndarray
    """Of the training pictures' embeddings from the centre or, for pixels, their principal components."""
    least: float

    def likeness(self, values: np.ndarray) -> np.ndarray:
        flat = values.reshape(len(values), -1)
        if self.by_embedding:
            return (_unit(flat - self.centre) @ self._directions.T).max(axis=1)
        return _likeness_of_ink(flat, self.centre, self._directions)

    @cached_property
    def _directions(self) -> np.ndarray:
        return _unit(self.directions.astype(np.float32))

    def causes(self, values: np.ndarray) -> list[str]:
        return [
            "it is unlike the training pictures" * is_far for is_far in (self.likeness(values) < self.least).tolist()
        ]


def by_embeddings(trained: np.ndarray, copies: np.ndarray | None, held_out: np.ndarray) -> KnownPictures:
    """The limit is set by each training picture's nearest other, and by the held-out pictures' nearest."""
    count, centre = _MOST_VALUES // trained.shape[1], trained.mean(axis=0)
    directions, groups = (
        _unit(trained[:count] - centre),
        (np.arange(len(trained)) if copies is None else copies)[:count],
    )
    nearest = [np.where(groups[:, None] == groups, 0, directions @ directions.T).max(axis=1)]
    nearest += [(_unit(held_out - centre) @ directions.T).max(axis=1)] if len(held_out) else []
    least = min(np.quantile(each, _SHARE_MARKED) for each in nearest)
    return KnownPictures(True, centre, _as_bytes(directions), float(_MARGIN * least))


def _likeness_of_ink(flat: np.ndarray, centre: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Minus how far it is from any mix of the usual strokes. Blank paper is as far as can be."""
    top = flat.max(axis=1, keepdims=True).astype(np.float32)
    apart = flat / np.maximum(top, 1e-12) - centre
    return np.where(top[:, 0] > 0, -np.linalg.norm(apart - apart @ directions.T @ directions, axis=1), -np.inf)


def by_pixels(trained: np.ndarray) -> KnownPictures:
    flat = trained.reshape(len(trained), -1).astype(np.float32)
    flat /= np.maximum(flat.max(axis=1, keepdims=True), 1e-12)
    judged, centre = flat[::5], flat.mean(axis=0)
    fitted = np.delete(flat, np.s_[::5], axis=0) - centre
    directions = _as_bytes(np.linalg.eigh(fitted.T @ fitted)[1].T[::-1][: min(_STROKES, flat.shape[1] // 4)])
    likeness = _likeness_of_ink(judged, centre, _unit(directions.astype(np.float32)))
    return KnownPictures(False, centre, directions, float(np.quantile(likeness, 0.01, method="lower")))
