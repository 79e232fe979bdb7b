"""Whether a picture is like those that a model was trained on: by the cosine to the nearest of them (Sun et al., 2022).

Photos are compared by the model's own embedding. Handwriting is centred and sized alike, so it is compared by the
directions of its edges, where a network of digits would see a digit in anything.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

MOST_EXAMPLES = 1000
_MOST_VALUES = 3_000_000
_SHARE_MARKED = 0.02
_MARGIN = 1.1
"""Later photos come from other days and places, so their cosine may be this much further below 1."""
_CELLS, _STROKES = 6, 48


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def _as_bytes(rows: np.ndarray) -> np.ndarray:
    return np.round(127 * rows / np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-12)).astype(np.int8)


@dataclass(frozen=True)
class KnownPictures:
    by_embedding: bool
    centre: np.ndarray
    directions: np.ndarray
    """The training pictures' embeddings or, for handwriting, their edges' principal components about `centre`."""
    least: float

    def likeness(self, values: np.ndarray) -> np.ndarray:
        if self.by_embedding:
            return (_unit(values) @ self._directions.T).max(axis=1)
        return _likeness_of_ink(_edges(values), self.centre, self._directions)

    @cached_property
    def _directions(self) -> np.ndarray:
        return _unit(self.directions.astype(np.float32))

    def causes(self, values: np.ndarray) -> list[str]:
        return [
            "it is unlike the training pictures" * is_far for is_far in (self.likeness(values) < self.least).tolist()
        ]


def by_embeddings(trained: np.ndarray, copies: np.ndarray | None, held_out: np.ndarray) -> KnownPictures:
    """The limit is set by each training picture's nearest other, and by the held-out pictures' nearest."""
    count = _MOST_VALUES // trained.shape[1]
    directions, groups = (
        _unit(trained[:count]),
        (np.arange(len(trained)) if copies is None else copies)[:count],
    )
    nearest = [np.where(groups[:, None] == groups, 0, directions @ directions.T).max(axis=1)]
    nearest += [(_unit(held_out) @ directions.T).max(axis=1)] if len(held_out) else []
    least = min(np.quantile(each, _SHARE_MARKED) for each in nearest)
    return KnownPictures(True, np.zeros(0), _as_bytes(directions), float(1 - _MARGIN * (1 - least)))


def _edges(pictures: np.ndarray) -> np.ndarray:
    """In each cell of a coarse grid, how much edge faces each of eight ways."""
    angles, found = np.arange(8, dtype=np.float32)[:, None, None] * np.float32(np.pi / 4), []
    rows, columns = (
        np.exp(
            -0.5 * ((np.linspace(0, 1, side) - np.linspace(0.15, 0.85, _CELLS)[:, None]) * _CELLS / 0.4) ** 2,
            dtype=np.float32,
        )
        for side in pictures.shape[1:3]
    )
    for start in range(0, len(pictures), 64):
        down, across = np.gradient(pictures[start : start + 64].mean(axis=3, dtype=np.float32)[:, None], axis=(2, 3))
        facing = np.maximum(down * np.sin(angles) + across * np.cos(angles) - 0.7 * np.sqrt(down**2 + across**2), 0)
        found.append(np.sqrt(rows @ facing @ columns.T).reshape(len(down), -1))
    return _unit(np.concatenate(found))


def _likeness_of_ink(edges: np.ndarray, centre: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Minus how far it is from any mix of the usual strokes. Blank paper is as far as can be."""
    apart = edges - centre
    return np.where(edges.any(axis=1), -np.linalg.norm(apart - apart @ directions.T @ directions, axis=1), -2)


def by_strokes(trained: np.ndarray) -> KnownPictures:
    """A fifth of the pictures set the limit."""
    centre = (edges := _edges(trained)).mean(axis=0)
    fitted = np.delete(edges, np.s_[::5], axis=0) - centre
    directions = _as_bytes(np.linalg.eigh(fitted.T @ fitted)[1].T[::-1][:_STROKES])
    likeness = _likeness_of_ink(edges[::5], centre, _unit(directions.astype(np.float32)))
    return KnownPictures(False, centre, directions, float(np.quantile(likeness, _SHARE_MARKED)))
