"""Bringing a photo or drawing of one character to MNIST's form: light on dark, fitted to a box, centred by mass."""

import statistics

import numpy as np
from PIL import Image

_OTHER_GROUND = 45
"""Grey levels by which a shadow or a table differs from the paper in the middle."""
_FAINTEST = 0.25
"""Of full ink, the least that counts as a stroke."""


def _extent(mask: np.ndarray) -> tuple[slice, slice]:
    rows, columns = np.nonzero(mask.any(axis=1))[0], np.nonzero(mask.any(axis=0))[0]
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _centre_of_mass(ink: np.ndarray) -> np.ndarray:
    sums = ink.sum(axis=1, dtype=float), ink.sum(axis=0, dtype=float)
    return np.array([each @ np.arange(len(each)) / each.sum() for each in sums])


def _resized(
    values: np.ndarray, shape: tuple[int, ...], how: Image.Resampling = Image.Resampling.BILINEAR
) -> np.ndarray:
    return np.asarray(Image.fromarray(values.astype(np.float32)).resize((shape[1], shape[0]), how))


def _is_in_form(grey: np.ndarray, shape: tuple[int, int], box: int) -> bool:
    # On so few values, NumPy's median and arithmetic cost ten times Python's.
    if grey.shape != shape or grey.max() < 128 or statistics.median(grey[:, 0].tolist() + grey[:, -1].tolist()) > 8:
        return False
    size = max(grey[_extent(grey > 40)].shape)
    row, column = _centre_of_mass(grey).tolist()
    return 0.7 * box <= size <= box + 1 and max(abs(row - shape[0] / 2), abs(column - shape[1] / 2)) <= 2


def _middle(values: np.ndarray, margin: float) -> np.ndarray:
    rows, columns = (int(margin * side) for side in values.shape)
    return values[rows : values.shape[0] - rows, columns : values.shape[1] - columns]


def _has_dark_ink(values: np.ndarray) -> bool:
    """Ink is the rarer extreme beside the local median, whatever the light."""
    from scipy import ndimage

    from zoo.data.images.paper import central_weights

    usual = _resized(ndimage.median_filter(_resized(values, (16, 16)), 11, mode="nearest"), values.shape)
    skew = (values - usual) ** 2 * (values - usual)
    middle = _middle(values, 0.2)
    is_close_crop = np.mean(np.abs(middle - np.median(middle)) > _OTHER_GROUND) > 0.33
    if not is_close_crop:
        is_paper = np.abs(usual - np.median(middle)) < _OTHER_GROUND
        skew *= central_weights(values.shape) ** 2 * is_paper
    return bool(skew.sum() < 0)


def _ink(grey: np.ndarray) -> np.ndarray:
    """How far each pixel stands out from the paper around it, from 0 to 1."""
    from scipy import ndimage

    from zoo.data.images.paper import only_writing

    values = grey.astype(np.float32)
    dark_ink = _has_dark_ink(values)
    values = 255 - values if dark_ink else values
    blur = 1 + max(grey.shape) // 100 * 2
    paper = ndimage.grey_opening(ndimage.uniform_filter(values, blur), max(grey.shape) // 3 | 1)
    paper = ndimage.grey_dilation(paper, blur)  # Or the edge of a wide shadow would be a stroke.
    main = np.median(_middle(paper, 0.25))
    ink = values - paper
    if dark_ink:
        # Ink takes a share of the light, so it is fainter in a shadow.
        ink /= np.maximum(255 - paper, max(40, 0.6 * (255 - main))) / 255
    ink = ndimage.gaussian_filter(ink, max(grey.shape) / 400)
    floor = np.median(ink)
    if ink.max() - floor < 12:
        return np.zeros_like(ink)
    ink = only_writing(np.maximum(ink - floor, 0), elsewhere=np.abs(paper - main) > _OTHER_GROUND)
    return np.minimum(ink / np.percentile(ink[ink > 0.4 * ink.max()], 70), 1)


def _without_specks(ink: np.ndarray) -> np.ndarray:
    """The largest stroke and the strokes that belong with it, cut out with a margin."""
    from scipy import ndimage

    strokes, count = ndimage.label(ink > max(_FAINTEST, min(8 * ink[ink < 0.5].mean(), 0.5)), np.ones((3, 3)))
    masses = np.bincount(strokes.ravel(), ink.ravel(), count + 1)
    strong = np.bincount(strokes[ink > 0.8], minlength=count + 1) > 0
    at_edge = np.isin(np.arange(count + 1), np.hstack([strokes[0], strokes[-1], strokes[:, 0], strokes[:, -1]]))
    masses[at_edge & ~strong] = masses[0] = 0  # The corner of a shadow.
    largest = (masses * strong).max()
    kept = strong & (masses > 0.25 * largest)
    # A dry pen leaves a stroke in pieces, each near the next.
    for _ in range(4):
        reach = max(ink[_extent(kept[strokes])].shape) // 4
        near = np.bincount(strokes[ndimage.maximum_filter(kept[strokes], 2 * reach + 1)], minlength=count + 1) > 0
        if not (near & ~kept & (masses > 0.02 * largest)).any():
            break
        kept |= near & (masses > 0.02 * largest)
    ink = np.where(ndimage.maximum_filter(kept[strokes], 3 + reach // 12 * 2), np.maximum(ink - 0.1, 0) / 0.9, 0)
    return np.pad(ink[_extent(ink > 0)], 1)


def _with_full_pen(ink: np.ndarray, pen: float) -> np.ndarray:
    from scipy import ndimage

    ink = _resized(ink, tuple(max(1, round(side * max(1, 80 / max(ink.shape)))) for side in ink.shape))
    # A stroke's area over half its outline is its width.
    width = 2 * ink.sum() / np.hypot(*np.gradient(ink)).sum()
    if width > 0.7 * pen * max(ink.shape):
        return ink
    radius = max(1, (pen * max(ink.shape) - width) / 2)
    ink = np.pad(ink, int(radius) + 2)
    return np.clip(radius - ndimage.distance_transform_edt(ink < _FAINTEST * ink.max()), 0, 1)


def as_handwriting(grey: np.ndarray, shape: tuple[int, int], box: int, pen: float) -> np.ndarray:
    """0-255 pixels of the given shape. An image in that form already is left as it is; blank paper is black."""
    if _is_in_form(grey, shape, box):
        return grey
    ink = _ink(grey)
    if not ink.any():
        return np.zeros(shape, np.uint8)
    ink = _with_full_pen(_without_specks(ink), pen)
    ink = ink[_extent(ink > 0.3 * ink.max())]
    fitted_shape = np.minimum(np.maximum(np.round(np.multiply(ink.shape, box / max(ink.shape))), 1), shape).astype(int)
    fitted = np.clip(_resized(ink, tuple(fitted_shape), Image.Resampling.LANCZOS), 0, None)
    corner = np.round(np.divide(shape, 2) - _centre_of_mass(fitted)).astype(int)
    top, left = np.clip(corner, 0, shape - fitted_shape)
    canvas = np.zeros(shape, np.uint8)
    canvas[top : top + len(fitted), left : left + fitted.shape[1]] = np.minimum(fitted / min(fitted.max(), 1), 1) * 255
    return canvas
