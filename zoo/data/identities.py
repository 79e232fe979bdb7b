"""Knowing an example again: among the others of its data set, and among those that a run has trained on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from zoo.data.disk import READ_BYTES, Rows

_CHANCE = 0.02
"""Equal rows are copies if a table is expected to hold such a row by chance at most this often."""
_SAMPLE_VALUES = 2**20


@dataclass(frozen=True)
class Identities:
    """One entry for each row of a data set's inputs."""

    keys: np.ndarray
    """A hash of the row."""
    telling: np.ndarray
    """Whether an equal key proves a copy. It does not where the columns have few different values."""
    thumbnails: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> Identities:
        thumbnails = None if self.thumbnails is None else self.thumbnails[rows]
        return Identities(self.keys[rows], self.telling[rows], thumbnails)

    def __add__(self, other: Identities) -> Identities:
        thumbnails = [each.thumbnails for each in (self, other) if each.thumbnails is not None]
        return Identities(
            np.concatenate([self.keys, other.keys]),
            np.concatenate([self.telling, other.telling]),
            np.concatenate(thumbnails) if thumbnails else None,
        )

    def among(self, known: Identities) -> np.ndarray:
        """Which of these rows are known ones, or copies of them."""
        found = np.isin(self.keys, known.keys[known.telling])
        common, counts = np.unique(known.keys[~known.telling], return_counts=True)
        if len(common):
            # Such rows recur in any new data too. They are the known ones only if nearly all of those are here.
            places = np.minimum(np.searchsorted(common, self.keys), len(common) - 1)
            is_again = (common[places] == self.keys) & (_turns(self.keys) < counts[places])
            found |= is_again & (is_again.sum() >= 0.9 * counts.sum())
        if self.thumbnails is not None and known.thumbnails is not None:
            groups = picture_groups(np.concatenate([self.thumbnails, known.thumbnails]))
            found |= np.isin(groups[: len(found)], groups[len(found) :])
        return found


def _turns(keys: np.ndarray) -> np.ndarray:
    """For each key, how many equal ones come before it."""
    order, turns = np.argsort(keys, kind="stable"), np.empty(len(keys), int)
    turns[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return turns


def linked(count: int, links: np.ndarray) -> np.ndarray:
    """A number for each of `count` things, the same for those that a chain of `links` joins."""
    if not len(links):
        return np.arange(count)
    from scipy.sparse import coo_array, csgraph

    return csgraph.connected_components(coo_array((np.ones(len(links), bool), links.T), (count, count)), False)[1]


def joined(*groupings: np.ndarray) -> np.ndarray:
    """The finest groups that part no group of any of these. Each has a number that it has in the first."""
    firsts = [np.unique(groups, return_index=True, return_inverse=True)[1:] for groups in groupings]
    links = np.concatenate([np.stack([first[group], np.arange(len(group))], axis=1) for first, group in firsts])
    together = linked(len(groupings[0]), links[links[:, 0] != links[:, 1]])
    return groupings[0][np.unique(together, return_index=True)[1][together]]


def picture_groups(thumbnails: np.ndarray) -> np.ndarray:
    """A number for each picture, shared by copies.

    A long chain of them is one scene or shape in many places. There, and all over a set that is largely made of such
    chains, a likeness proves little, and only the surest links count.
    """
    from zoo.data.images.copies import copied_pairs

    count, (links, are_sure) = len(thumbnails), copied_pairs(thumbnails)

    def in_long_chain(groups: np.ndarray) -> np.ndarray:
        return np.bincount(groups)[groups] > max(12, count // 25)

    is_doubtful = in_long_chain(linked(count, links))
    groups = linked(count, links[are_sure | ~(is_doubtful[links[:, 0]] | (is_doubtful.mean() > 0.25))])
    return np.where(in_long_chain(groups), count + np.arange(count), groups)


def row_keys(block: np.ndarray) -> np.ndarray:
    """A multilinear hash of each row's bytes. Equal numbers must have equal bytes, so floats get one 0 and one NaN."""
    flat = block.reshape(len(block), -1)
    if flat.dtype.kind == "f":
        flat = np.where(np.isnan(flat), np.float32("nan"), flat.astype(np.float32) + np.float32(0))
    content = np.ascontiguousarray(flat).view(np.uint8)
    words = (np.pad(content, [(0, 0), (0, -content.shape[1] % 4)]) if content.shape[1] % 4 else content).view(np.uint32)
    return np.einsum("ij,j->i", words, np.random.PCG64(0).random_raw(words.shape[1]) | np.uint64(1))


def blocks_of(x: Rows) -> Iterator[np.ndarray]:
    size = max(1, READ_BYTES * len(x) // max(x.nbytes, 1))
    for start in range(0, len(x), size):
        yield x[start : start + size] if isinstance(x, np.ndarray) else x[np.arange(start, min(start + size, len(x)))]


def _are_rare(x: Rows) -> np.ndarray:
    """Whether each row is unlikely to come about by chance, if its columns were independent."""
    sample = x[np.arange(0, len(x), -(-len(x) // max(_SAMPLE_VALUES // int(np.prod(x.shape[1:])), 200)))]
    sample = sample.reshape(len(sample), -1)
    spread = np.linspace(0, sample.shape[1] - 1, min(sample.shape[1], 200)).astype(int)
    columns = {place: np.unique(sample[:, place], return_counts=True) for place in spread}
    if len(x) * np.prod([counts.max() / len(sample) for _, counts in columns.values()]) <= _CHANCE:
        return np.ones(len(x), bool)
    found = []
    for block in blocks_of(x):
        expected = np.full(len(block), float(len(x)))
        for place, (values, counts) in columns.items():
            cells = block.reshape(len(block), -1)[:, place]
            nearest = np.minimum(np.searchsorted(values, cells), len(values) - 1)
            is_sampled = (values[nearest] == cells) | (cells != cells)
            expected *= np.where(is_sampled, counts[nearest], 1) / len(sample)
        found.append(expected <= _CHANCE)
    return np.concatenate(found)


def identify_rows(x: Rows, keys: np.ndarray, y: np.ndarray) -> tuple[Identities, np.ndarray | None]:
    """The rows' identities and, if there are copies among them, a number for each row that its copies share."""
    telling, ordered = _are_rare(x), np.sort(keys)
    repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    if not len(rows := np.flatnonzero(repeated[np.searchsorted(repeated[:-1], keys)] == keys if len(repeated) else [])):
        return Identities(keys, telling), None
    _, first, group, sizes = np.unique(keys[rows], return_index=True, return_inverse=True, return_counts=True)
    if len(rows) == len(keys) and len(sizes) >= 20 and np.gcd.reduce(sizes) > 1:
        telling[:] = True  # The whole table is there several times.
    # Columns that depend on each other make rows seem rarer than they are. Then equal rows have different targets,
    # or there are few different rows in all.
    targets, suspects = row_keys(y[rows]), telling[rows]
    is_mixed = np.bincount(group, targets != targets[first][group]) > 0
    different = len(keys) - len(rows) + len(sizes)
    if is_mixed[group][suspects].sum() > 0.4 * suspects.sum() or different < min(100, len(keys) / 10):
        telling[:] = False
    if not telling[rows].any():
        return Identities(keys, telling), None
    copies = np.arange(len(keys), dtype=np.int32)
    copies[rows] = np.where(telling[rows], rows[first][group], rows)
    return Identities(keys, telling), copies
