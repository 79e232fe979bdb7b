"""Finding pictures that are copies of one another: saved again, resized, mirrored, retouched or a little cropped.

Each picture is a small grey thumbnail. Coarse outlines propose pairs, in time that grows as n log n. A pair is a copy
if the fine detail agrees too, once one thumbnail is laid exactly on the other. Two photos of one scene differ there.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from zoo._utils import machine

SIDE = 32
_LEAF, _TREES, _CROWD, _PROPOSALS_A_PICTURE = 1024, 6, 24, 3
# A gap is one minus a correlation. A picture's crowd is the gap to its 24th nearest outline: where many pictures
# look alike, as from a fixed camera, a copy has to be that much closer.
_OUTLINE_GAP, _OUTLINE_SHARE_OF_CROWD = 0.4, 0.55
_DETAIL_GAP, _DETAIL_SHARE_OF_CROWD, _SMALLEST_GAP = 0.05, 0.13, 0.001
_SAME_NOISE_GAP, _PAIRS_AT_ONCE = 0.003, 128


def thumbnail(image: Image.Image) -> np.ndarray:
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=2).convert("L"))


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-3)


def _outlines(thumbnails: np.ndarray) -> np.ndarray:
    """The lowest cosine waves of each picture and then of each mirror image, weighted so that all of them count."""
    waves = np.cos(np.pi / SIDE * np.outer(np.arange(8), np.arange(SIDE) + 0.5))
    down, across = np.indices((8, 8)).reshape(2, -1)
    basis = np.asarray(np.kron(waves, waves).T * np.hypot(down, across), np.float32)
    flat = thumbnails.reshape(len(thumbnails), -1)
    outlines = _unit(np.concatenate([flat[start : start + 4096] @ basis for start in range(0, len(flat), 4096)]))
    return np.concatenate([outlines, np.where(across % 2, -outlines, outlines)])


def _leaves(points: np.ndarray, places: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Halving along random directions, which seldom parts two points that are close."""
    if len(places) <= _LEAF:
        return [places]
    order = np.argsort(points[places] @ rng.standard_normal(points.shape[1:], np.float32))
    return [leaf for half in np.array_split(places[order], 2) for leaf in _leaves(points, half, rng)]


def _proposals(outlines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows of two pictures with near outlines, and whether the second is mirrored. Then each picture's crowd."""
    count, rng = len(outlines) // 2, np.random.default_rng(0)
    crowds, nearest = np.full(count, 2, np.float32), []
    for _ in range(_TREES if len(outlines) > _LEAF else 1):
        for leaf in _leaves(outlines, np.arange(len(outlines)), rng):
            own = leaf[leaf < count]
            gaps = 1 - outlines[own] @ outlines[leaf].T
            gaps[own[:, None] == leaf % count] = 2
            crowd = np.sort(gaps, axis=1)[:, min(_CROWD, len(leaf) - 1)]
            crowds[own] = np.minimum(crowds[own], crowd)
            for _ in range(_PROPOSALS_A_PICTURE):
                best = np.arange(len(own)), gaps.argmin(axis=1)
                nearest.append((own, leaf[best[1]], gaps[best]))
                gaps[best] = 2
    first, second, gaps = map(np.concatenate, zip(*nearest, strict=True))
    is_near = gaps < np.clip(_OUTLINE_SHARE_OF_CROWD * crowds[first], _SMALLEST_GAP / 10, _OUTLINE_GAP)
    first, (mirrored, second) = first[is_near], np.divmod(second[is_near], count)
    pairs = np.stack([np.minimum(first, second), np.maximum(first, second), mirrored], axis=1)
    return np.unique(pairs, axis=0), crowds


def _blurred(images: np.ndarray, width: float) -> np.ndarray:
    weights = np.exp(-0.5 * (np.subtract.outer(np.arange(SIDE), np.arange(SIDE)) / width) ** 2).astype(np.float32)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights @ images @ weights.T


def _sampled(images: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Each image's values at its own places, which are rows and columns from the centre."""
    places = np.clip(places + np.float32((SIDE - 1) / 2), 0, SIDE - 1.001)
    whole = np.floor(places)
    down, across = (places - whole).swapaxes(0, 1)
    start = (whole[:, 0] * SIDE + whole[:, 1]).astype(np.intp) + SIDE**2 * np.arange(len(images))[:, None]
    flat = images.ravel()
    upper, lower = (flat[row:].take(start) * (1 - across) + flat[row + 1 :].take(start) * across for row in (0, SIDE))
    return upper * (1 - down) + lower * down


def _aligned_gap(first: np.ndarray, second: np.ndarray, maps: np.ndarray, width: float) -> np.ndarray:
    """The gap in detail of this width, once the affine `maps` are improved in place to lay `second` on `first`.

    This is the method of Lucas and Kanade. The borders are left out, since a crop or a turn changes them.
    """
    inner = np.s_[:, 3:-3, 3:-3]
    grid = np.indices((SIDE, SIDE), np.float32)[inner].reshape(2, -1) - np.float32((SIDE - 1) / 2)
    terms = np.vstack([grid, np.ones_like(grid[:1])])
    fixed, moving = (_blurred(each, width) - _blurred(each, 2.5 * width) for each in (first, second))
    wanted = fixed[inner].reshape(len(first), grid.shape[1])
    size = np.linalg.norm(wanted, axis=1, keepdims=True)
    slopes = np.stack([each[inner].reshape(wanted.shape) for each in np.gradient(fixed, axis=(1, 2))], axis=1)
    effects = (slopes[:, :, None] * terms).reshape(len(first), 6, grid.shape[1])
    inverse = np.linalg.inv(effects @ effects.swapaxes(1, 2) + np.eye(6, dtype=np.float32))
    for _ in range(3):
        errors = wanted - _unit(_sampled(moving, maps @ terms)) * size
        maps += (inverse @ (effects @ errors[:, :, None])).reshape(-1, 2, 3)
    return 1 - np.einsum("ij,ij->i", _unit(wanted), _unit(_sampled(moving, maps @ terms)))


def copied_pairs(thumbnails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows of two places, whose pictures are copies, and for each whether even their noise is the same."""
    pairs, crowds = _proposals(_outlines(thumbnails))

    def copies_among(start: int) -> tuple[np.ndarray, np.ndarray]:
        some = pairs[start : start + _PAIRS_AT_ONCE]
        first, second = (thumbnails[places].astype(np.float32) for places in some.T[:2])
        second = np.where(some[:, 2, None, None], second[:, :, ::-1], second)
        allowed = np.clip(_DETAIL_SHARE_OF_CROWD * crowds[some[:, :2]].max(axis=1), _SMALLEST_GAP, _DETAIL_GAP)
        maps = np.tile(np.eye(2, 3, dtype=np.float32), (len(some), 1, 1))
        close = _aligned_gap(first, second, maps, width=1.5) <= 2 * allowed
        gaps = _aligned_gap(first[close], second[close], maps[close], width=0.7)
        is_copy, is_moved = gaps <= allowed[close], np.abs(maps[close, :, 2]).max(axis=1, initial=0) > 0.3
        return some[close][is_copy, :2], ((gaps <= _SAME_NOISE_GAP) & ~is_moved)[is_copy]

    with ThreadPoolExecutor(machine.cores()) as pool:
        found = list(pool.map(copies_among, range(0, len(pairs), _PAIRS_AT_ONCE)))
    links, are_sure = zip((np.empty((0, 2), int), np.empty(0, bool)), *found, strict=True)
    return np.concatenate(links), np.concatenate(are_sure)
