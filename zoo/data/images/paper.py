"""Telling writing from what else a photo of paper shows: ruled lines, squares, and the table at its edge."""

import numpy as np
from scipy import ndimage

_SAMPLES, _MOST_TILT = 32, 0.3
"""A line is tried at this many points, and may rise by this share of its length."""


def _border(values: np.ndarray) -> np.ndarray:
    return np.hstack([values[0], values[-1], values[:, 0], values[:, -1]])


def _along_the_edge(mask: np.ndarray, contact: float) -> np.ndarray:
    """The parts of a mask that touch the picture's edge for at least this many pixels."""
    parts, count = ndimage.label(mask)
    return mask & (np.bincount(_border(parts), minlength=count + 1) >= contact)[parts]


def _rules_across(ink: np.ndarray, unknown: np.ndarray, faintest: float) -> np.ndarray:
    """How dark each pixel is made by straight lines that run from side to side. Each may have its own tilt."""
    height, width = ink.shape
    reach = round(_MOST_TILT * width / 2)
    widened = np.where(unknown, np.inf, ndimage.maximum_filter1d(ink, 3, axis=0)).astype(np.float32)
    padded = np.pad(widened, [(2 * reach, 2 * reach), (0, 0)], constant_values=np.inf)
    darkness, starts = np.zeros_like(padded), np.arange(reach, height + 3 * reach)
    columns = np.linspace(0, width - 1, _SAMPLES).round().astype(int)
    for tilt in range(-reach, reach + 1):
        rises = np.linspace(-tilt, tilt, width).round().astype(int)
        glance = padded[starts + rises[columns[::5], None], columns[::5, None]]
        likely = starts[((glance > faintest).sum(axis=0) >= len(glance) - 1) & np.isfinite(glance).any(axis=0)]
        samples = np.sort(padded[likely[:, None] + rises[columns], columns], axis=1)
        known = np.isfinite(samples).sum(axis=1)
        faint, usual = (samples[np.arange(len(likely)), known // share] for share in (12, 3))
        is_line = (known >= _SAMPLES // 3) & (faint > np.maximum(faintest, 0.4 * usual))
        places = likely[is_line, None] + rises, np.arange(width)
        darkness[places] = np.maximum(darkness[places], usual[is_line, None])
    return ndimage.maximum_filter1d(darkness[2 * reach : 2 * reach + height], 3, axis=0)


def central_weights(shape: tuple[int, ...]) -> np.ndarray:
    """What stands out near the edge counts less, since it may be the table."""
    return np.outer(*(np.hanning(side + 2)[1:-1] for side in shape)).astype(np.float32)


def _character(ink: np.ndarray, faintest: float, edges: np.ndarray) -> tuple[np.ndarray, float]:
    """The ink without the other marks that touch `edges`, and the share of the picture that its main mark spans."""
    marks, count = ndimage.label(ink > faintest, np.ones((3, 3)))
    main = np.bincount(marks.ravel(), (ink**2 * central_weights(ink.shape) * (marks > 0)).ravel()).argmax()
    is_stray = np.bincount(marks[edges], minlength=count + 1) > 0
    is_stray[0] = is_stray[main] = False
    rows, columns = np.nonzero(marks == main)
    span = max(np.ptp(rows) / ink.shape[0], np.ptp(columns) / ink.shape[1])
    return np.where(ndimage.maximum_filter(is_stray[marks], 5), 0, ink), span if main else 0


def only_writing(ink: np.ndarray, elsewhere: np.ndarray) -> np.ndarray:
    """`ink` is how far each pixel stands out, in grey levels. `elsewhere` is where the ground is not the paper's."""
    side, weights = max(ink.shape), central_weights(ink.shape)
    darkest = float(ink.flat[(ink * weights).argmax()])
    faintest, marked = max(6, 0.1 * darkest), ink > max(8, 0.25 * darkest)
    if min(ink.shape) < 40 or not (_border(ink) > 1.5 * faintest).any():
        return ink
    thick = ndimage.maximum_filter(ndimage.minimum_filter(marked, side // 30 | 1), side // 30 | 1)
    table = ndimage.maximum_filter(_along_the_edge(thick, side / 8), side // 50 | 1)
    rules = _rules_across(ink, table | elsewhere, faintest) + _rules_across(ink.T, (table | elsewhere).T, faintest).T
    rest = np.where(table | (ink < 1.2 * rules + faintest * (rules > 0)), 0, ink)
    # A stroke that crosses a line as dark as itself is joined again.
    rest = np.where(rules > 0, np.minimum(ink, ndimage.grey_closing(rest, side // 50 + 7)), rest)
    edges = ndimage.maximum_filter(table, 5, mode="constant", cval=True)
    rest, span = _character(rest, 2 * faintest, edges)
    # In a close crop, the character's own strokes run from side to side and along the edges.
    lost = (ink > 0.75 * darkest) & (rest == 0)
    is_close = span > 0.8 or _border(rest).max() > darkest / 2 or np.average(lost, weights=weights) > 0.08
    return ink if span < 0.05 or (is_close and lost.sum() > 0.1 * np.sum(marked & (rest == 0))) else rest
