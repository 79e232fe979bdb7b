"""Contact sheets: small pictures in rows, each with a caption."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from zoo._utils.files import atomic
from zoo.errors import ZooError

SIDE, LARGE_SIDE, GAP, LINE, WIDTH = 84, 132, 10, 14, 1140
MOST_PICTURES = 240
_FONT = Path(__file__).with_name("DejaVuSans.ttf")  # Pillow's own has no accents, Greek or Cyrillic.
_HEAT = ((0, 230, 255), (0, 40, 255), (70, 40, 60))


def as_picture(pixels: np.ndarray, white: float | None) -> Image.Image:
    """One example as an image. Several inputs stand side by side."""
    first, *others = pixels.reshape(-1, *pixels.shape[-3:])
    gap = np.full_like(first[:, :1], (white or 0) / 2)
    pixels = np.hstack([first, *(part for other in others for part in (gap, other))])
    values = pixels.astype(np.float32)
    low, high = (0, white) if white else (values.min(), values.max())
    levels = np.clip((values - low) * (255 / max(high - low, 1e-9)), 0, 255).astype(np.uint8)
    return Image.fromarray(levels[..., :3] if levels.shape[2] >= 3 else levels[..., 0])


def with_heat(picture: Image.Image, heat: np.ndarray) -> Image.Image:
    """Where the map is low the picture fades to dark blue, and where it is high it glows."""
    pixels, heat = np.asarray(picture.convert("RGB"), np.float32), heat[:, :, None]
    tint = np.stack([np.interp(heat[..., 0], [0, 0.5, 1], levels) for levels in _HEAT], axis=2)
    return Image.fromarray((0.55 * pixels + 0.45 * tint).astype(np.uint8))


def under_heat(x: np.ndarray, heat: np.ndarray, white: float | None) -> list[Image.Image]:
    """Each example as the model saw it, under its heat map."""
    return [with_heat(as_picture(pixels, white), each) for pixels, each in zip(x, heat, strict=True)]


def _lines(caption: str, font: ImageFont.FreeTypeFont, width: int) -> list[str]:
    """Each of its lines is wrapped, best at a space or a hyphen, and cut only after three."""
    lines = []
    for text in caption.split("\n"):
        letters = max(int(len(text) * width / max(font.getlength(text), 1)), 1)
        while max(map(font.getlength, wrapped := textwrap.wrap(text[:200], letters)), default=0) > width:
            letters -= 1
        lines += wrapped if len(wrapped) <= 3 else [*wrapped[:2], wrapped[2][:-1] + "…"]
    return lines


def contact_sheet(pictures: Sequence[Image.Image], captions: Sequence[str], side: int = 0) -> Image.Image:
    """By default photos are drawn larger than digits."""
    side = side or (LARGE_SIDE if max(pictures[0].size) > 64 else SIDE)
    width = 2 * side + GAP if all(picture.width > 1.9 * picture.height for picture in pictures) else side
    tallest = max(min(side, round(width * picture.height / picture.width)) for picture in pictures)
    columns, font = min(len(pictures), WIDTH // (width + GAP)), ImageFont.truetype(_FONT, 11)
    texts = [_lines(caption, font, width + GAP - 4) for caption in captions]
    height, rows = tallest + LINE * max(map(len, texts)), -(-len(pictures) // columns)
    sheet = Image.new("RGB", (columns * (width + GAP), rows * (height + GAP)), "white")
    pen = ImageDraw.Draw(sheet)
    for index, (picture, lines) in enumerate(zip(pictures, texts, strict=True)):
        left, top = index % columns * (width + GAP) + GAP // 2, index // columns * (height + GAP) + GAP // 2
        zoom = min(width / picture.width, side / picture.height)
        size = max(1, round(picture.width * zoom)), max(1, round(picture.height * zoom))
        resampling = Image.Resampling.NEAREST if zoom > 2 else Image.Resampling.BICUBIC
        sheet.paste(picture.resize(size, resampling), (left + (width - size[0]) // 2, top + (tallest - size[1]) // 2))
        for number, line in enumerate(lines):
            pen.text((left + width / 2, top + tallest + 2 + number * LINE), line, "#222", font, anchor="ma")
    return sheet


def check_name(path: Path) -> None:
    if path.suffix.lower() not in ("", ".png", ".jpg", ".jpeg", ".webp"):
        raise ZooError(f"a contact sheet is a .png, .jpg or .webp file, which {path} is not.")


def write_sheet(path: Path, pictures: Sequence[Image.Image], captions: Sequence[str], side: int = 0) -> None:
    with atomic(path, new=True) as scratch:
        contact_sheet(pictures, captions, side).save(scratch, None if path.suffix else "png")
