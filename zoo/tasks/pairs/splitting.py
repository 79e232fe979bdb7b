"""Splitting given pairs by image. A model that had seen a held-out pair's images could remember their classes."""

import numpy as np

from zoo.config.data import Data
from zoo.data.examples import TEST, TRAIN, UNUSED, VALIDATION, Source
from zoo.data.identities import linked
from zoo.data.splits import Fold

_MOST_IMAGES = {TEST: 0.3, VALIDATION: 0.2}
"""The share that a split may take to reach its number of pairs. Where all images are linked it gets fewer pairs."""


def _places(pairs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The pairs with each image's place, from 0 to 1, in an order that keeps linked images close."""
    from scipy.sparse import coo_array, csgraph

    distinct, numbers = np.unique(pairs, return_inverse=True)
    count = len(distinct)
    links = rng.permutation(count)[numbers.reshape(pairs.shape)]
    graph = coo_array((np.ones(len(links)), links.T), (count, count)).tocsr()
    order = np.lexsort((np.argsort(csgraph.reverse_cuthill_mckee(graph)), linked(count, links)))
    return np.argsort(order)[links] / count


def split_by_image(source: Source, copies: np.ndarray, settings: Data, fold: Fold | None) -> np.ndarray:
    """Each split gets a stretch of the images, and the pairs that lie wholly in it. Pairs across splits are unused."""
    parts = np.zeros(len(source), np.int8) if source.parts is None else source.parts.astype(np.int8)
    if fold:
        parts[parts == VALIDATION] = TRAIN
    for part, amount in ((TEST, settings.test), (VALIDATION, settings.validation or bool(fold))):
        pool = np.flatnonzero(parts == TRAIN)
        if not amount or (parts == part).any() or len(pool) < 2:
            continue
        places = _places(source.of_inputs(copies)[pool], np.random.default_rng([settings.seed or 0, part]))
        if fold and part == VALIDATION:
            is_held = (places * fold[1]).astype(int) == fold[0]
        else:
            count = min(int(amount) if amount >= 1 else max(round(amount * len(pool)), 1), len(pool) - 1)
            is_held = places <= min(np.sort(places.max(axis=1))[count - 1], max(_MOST_IMAGES[part], amount % 1))
        if is_held.all(axis=1).any():
            parts[pool] = np.select([is_held.all(axis=1), is_held.any(axis=1)], [part, UNUSED], TRAIN)
    return parts
