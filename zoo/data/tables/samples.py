"""Some of a table's examples, for work that needs them all at once."""

import numpy as np

from zoo.data.examples import Examples

_MOST_BYTES = 40_000_000


def in_memory(examples: Examples, most_rows: int = 100_000) -> Examples:
    """So few that their values fit."""
    return examples.thinned(min(most_rows, _MOST_BYTES // examples.row_bytes))


def has_every_class(some: Examples, whole: Examples) -> bool:
    return len(np.unique(some.y)) == len(np.unique(whole.y)) and bool(np.ptp(some.y, axis=0).all())
