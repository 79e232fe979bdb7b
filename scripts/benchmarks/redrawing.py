"""MNIST digits drawn again as people photograph or paint them."""

import io

import numpy as np
from PIL import Image
from scipy import ndimage

STYLES = ("dark on light", "light on dark", "off centre", "any size", "thin pen", "uneven paper", "transparent", "all")


PAPERS = ("ruled", "squared", "table", "ruled on a table")


def _rules(shape: tuple[int, ...], directions: int, rng: np.random.Generator) -> np.ndarray:
    """From 0 to 1: lines that are a little tilted, and that converge a little, as in a photo taken by hand."""
    (rows, columns), side = np.indices(shape), max(shape)
    tilt, gap, width = rng.normal(0, 0.06), side * rng.uniform(0.08, 0.4), max(1, side * rng.uniform(0.003, 0.012))
    lines = np.zeros(shape)
    for along, across in ((rows, columns), (columns, -rows))[:directions]:
        places = (along + tilt * across) * (1 + rng.normal(0, 0.03) * across / side) + rng.uniform(0, gap)
        lines = np.maximum(lines, np.clip(width / 2 + 0.5 - np.abs(places % gap - gap / 2), 0, 1))
    return lines


def _with_table(pixels: np.ndarray, room: int, rng: np.random.Generator) -> np.ndarray:
    """Wood of any shade shows along one to three edges, within `room` pixels of them."""
    for turns in rng.permutation(4)[: rng.choice([1, 1, 2, 3])]:
        pixels = np.rot90(pixels, turns)
        rows, columns = np.indices(pixels.shape[:2])
        depth = np.interp(columns, [0, pixels.shape[1]], rng.uniform([-0.3, 0.2], 1) * room)
        grain = ndimage.gaussian_filter(rng.normal(0, 1, rows.shape), (1, 12))
        wood = rng.uniform(20, 170) * np.array([1.2, 0.9, 0.7]) * (1 + 0.1 * grain / grain.std())[..., None]
        pixels = np.rot90(np.where((rows < depth)[..., None], wood, pixels), -turns)
    return pixels


def _thinned(digit: np.ndarray, side: int) -> np.ndarray:
    """The digit's skeleton, drawn with a pen of about a thirtieth of its height."""
    mask = np.asarray(Image.fromarray(digit).resize((84, 84), Image.Resampling.BICUBIC)) > 100
    # Morphological thinning: peel off each pixel whose neighbours match one of these, until none does.
    patterns = [
        np.rot90(each, turns)
        for turns in range(4)
        for each in ([[0, 0, 0], [2, 1, 2], [1, 1, 1]], [[2, 0, 0], [1, 1, 0], [2, 1, 2]])
    ]
    for _ in range(9):
        for pattern in patterns:
            mask &= ~ndimage.binary_hit_or_miss(mask, pattern == 1, pattern == 0)
    line = Image.fromarray(ndimage.gaussian_filter(mask.astype("float32"), 1)).resize(
        (side, side), Image.Resampling.BICUBIC
    )
    return np.clip((np.asarray(line) - 0.15) * 7, 0, 1)


def redrawn(digit: np.ndarray, style: str, rng: np.random.Generator) -> Image.Image:
    def has(name: str) -> bool:
        if style in PAPERS:
            return name == "any size" or (name in ("thin pen", "uneven paper") and rng.random() < 0.5)
        return style in (name, "all")

    side = int(rng.integers(90, 420)) if has("any size") else 168
    ink = np.asarray(Image.fromarray(digit).resize((side, side), Image.Resampling.BICUBIC)) / 255
    ink = _thinned(digit, side) if has("thin pen") else ink
    if has("off centre"):
        ink = np.pad(ink, rng.integers(0, side, (2, 2)))
    if "table" in style:
        ink = np.pad(ink, room := int(side * rng.uniform(0.1, 0.5)))
    if style == "transparent":
        colour = np.broadcast_to(rng.choice([0, 255]), (*ink.shape, 3))
        return Image.fromarray(np.dstack([colour, ink * 255]).astype("uint8"))
    paper, pen = (
        (rng.uniform(20, 70, 3), rng.uniform(200, 255, 3))
        if style == "light on dark"
        else (rng.uniform(200, 250, 3), rng.uniform(0, 90, 3))
    )
    if style.startswith(("ruled", "squared")):
        colour = rng.choice([[120, 150, 190], [150, 150, 150], [170, 200, 230], [90, 110, 150]])
        paper = paper + (colour - paper) * _rules(ink.shape, 1 + (style == "squared"), rng)[..., None]
    pixels = paper + (pen - paper) * ink[..., None]
    if "table" in style:
        pixels = _with_table(pixels, room, rng)
    if has("uneven paper"):
        rows, columns = np.indices(ink.shape) / max(ink.shape)
        slope = rng.normal(size=2) @ np.stack([rows, columns], axis=1)
        light = (
            1
            - 0.3 * (slope - slope.min()) / np.ptp(slope)
            - 0.2 / (1 + np.exp(-30 * (rows + columns - rng.uniform(0.3, 1.5))))
        )
        pixels = pixels * light[..., None] + rng.normal(0, 5, pixels.shape)
    Image.fromarray(np.clip(pixels, 0, 255).astype("uint8")).save(file := io.BytesIO(), "jpeg", quality=80)
    return Image.open(file)
