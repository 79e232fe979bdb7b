"""Finding the number that a column has in place of an empty cell, such as -200 or 9999."""

import re

import numpy as np

_LEAST_SHARE, _LEAST_ROWS = 0.01, 3


def _is_code(value: float, others: np.ndarray) -> bool:
    """It is a round negative number or all nines, and it stands well apart from the others."""
    distinct = np.unique(others)
    gap, extent = np.abs(distinct - value).min(), np.ptp(np.quantile(others, [0.01, 0.99]))
    if len(distinct) < 2 or gap < abs(value) / 2:
        return False
    is_nines = bool(re.fullmatch(r"-?9{2,}(\.9+)?|-9", f"{value:.9g}"))
    is_round = value <= -100 and bool(re.fullmatch(r"-\d0+|-32768", f"{value:.0f}")) and value.is_integer()
    # Among many different numbers, a lone negative one is apart even if the others range far.
    is_apart = gap > 3 * extent or (len(distinct) >= 20 and gap > 10 * np.median(np.diff(distinct)))
    return (is_nines or is_round) and bool(is_apart)


def missing_codes(values: np.ndarray) -> list[float]:
    """`values` are from all over one column."""
    values, codes = values[~np.isnan(values)], list[float]()
    for end in (np.min, np.max):
        while len(values) and len(others := values[values != (value := float(end(values)))]):
            if len(values) - len(others) < max(_LEAST_ROWS, _LEAST_SHARE * len(values)) or not _is_code(value, others):
                break
            codes, values = [*codes, value], others
    return codes
