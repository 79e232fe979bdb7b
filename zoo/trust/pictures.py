"""Whether a picture is like those that a model was trained on: by the cosine to the nearest of them (Sun et al., 2022).

Photos are compared by the model's own embedding. Handwriting is centred and sized alike, so it is compared by the
directions of its edges, where a network of digits would see a digit in anything.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

MOST_EXAMPLES = 1000
_MOST_VALUES = 3_000_000
_SHARE_MARKED = 0.02
_MARGIN = 1.1
"""Later photos come from other days and places, so their cosine may be this much further below 1."""
_CELLS, _STROKES = 6, 48
_WAYS = np.array([(np.sin(angle), np.cos(angle), -0.7) for angle in np.arange(8) * np.pi / 4], np.float32)
"""An edge faces a way by its slope along that way, less 0.7 of its whole slope."""


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Each with the length 1, so that their products are cosines."""
    return rows / np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1e-12)[:, None]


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
            return (unit_rows(values) @ self._directions.T).max(axis=1)
        return _likeness_of_ink(_edges(values), self.centre, self._directions)

    @cached_property
    def _directions(self) -> np.ndarray:
        return unit_rows(self.directions.astype(np.float32))

    def causes(self, values: np.ndarray) -> list[str]:
        return [
            "it is unlike the training pictures" * is_far for is_far in (self.likeness(values) < self.least).tolist()
        ]


def by_embeddings(trained: np.ndarray, copies: np.ndarray | None, held_out: np.ndarray) -> KnownPictures:
    """The limit is set by each training picture's nearest other, and by the held-out pictures' nearest."""
    count = _MOST_VALUES // trained.shape[1]
    directions, groups = (
        unit_rows(trained[:count]),
        (np.arange(len(trained)) if copies is None else copies)[:count],
    )
    nearest = [np.where(groups[:, None] == groups, 0, directions @ directions.T).max(axis=1)]
    nearest += [(unit_rows(held_out) @ directions.T).max(axis=1)] if len(held_out) else []
    least = min(np.quantile(each, _SHARE_MARKED) for each in nearest)
    return KnownPictures(True, np.zeros(0), _as_bytes(directions), float(1 - _MARGIN * (1 - least)))


@cache
def _cell_weights(side: int) -> np.ndarray:
    """How much each row or column of pixels counts in each cell."""
    apart = np.linspace(0, 1, side) - np.linspace(0.15, 0.85, _CELLS)[:, None]
    return np.exp(-0.5 * (apart * _CELLS / 0.4) ** 2, dtype=np.float32)


def _edges(pictures: np.ndarray) -> np.ndarray:
    """In each cell of a coarse grid, how much edge faces each of eight ways."""
    (height, width), found = pictures.shape[1:3], []
    for start in range(0, len(pictures), 64):
        grey = pictures[start : start + 64].mean(axis=3, dtype=np.float32)
        down, across = np.gradient(grey, axis=(1, 2))
        facing = _WAYS @ np.stack([down, across, np.sqrt(down**2 + across**2)]).reshape(3, -1)
        by_column = np.maximum(facing, 0, out=facing).reshape(-1, width) @ _cell_weights(width).T
        by_cell = _cell_weights(height) @ by_column.reshape(len(_WAYS), len(grey), height, _CELLS)
        found.append(np.sqrt(by_cell).swapaxes(0, 1).reshape(len(grey), -1))
    return unit_rows(np.concatenate(found))


def _likeness_of_ink(edges: np.ndarray, centre: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Minus how far it is from any mix of the usual strokes. Blank paper is as far as can be."""
    apart = edges - centre
    return np.where(edges.any(axis=1), -np.linalg.norm(apart - apart @ directions.T @ directions, axis=1), -2)


def by_strokes(trained: np.ndarray) -> KnownPictures:
    """A fifth of the pictures set the limit."""
    centre = (edges := _edges(trained)).mean(axis=0)
    fitted = np.delete(edges, np.s_[::5], axis=0) - centre
    directions = _as_bytes(np.linalg.eigh(fitted.T @ fitted)[1].T[::-1][:_STROKES])
    likeness = _likeness_of_ink(edges[::5], centre, unit_rows(directions.astype(np.float32)))
    return KnownPictures(False, centre, directions, float(np.quantile(likeness, _SHARE_MARKED)))
