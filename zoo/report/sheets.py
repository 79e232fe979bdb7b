"""Contact sheets: small pictures in rows, each with a caption."""

from collections.abc import Sequence
from importlib import util
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

SIDE, GAP, LINE, WIDTH = 84, 10, 14, 1140


def as_picture(pixels: np.ndarray, white: float | None) -> Image.Image:
    """One example as an image. Several inputs stand side by side."""
    first, *others = pixels.reshape(-1, *pixels.shape[-3:])
    gap = np.full_like(first[:, :1], (white or 0) / 2)
    pixels = np.hstack([first, *(part for other in others for part in (gap, other))])
    values = pixels.astype(np.float32)
    low, high = (0, white) if white else (values.min(), values.max())
    levels = np.clip((values - low) * (255 / max(high - low, 1e-9)), 0, 255).astype(np.uint8)
    return Image.fromarray(levels[..., :3] if levels.shape[2] >= 3 else levels[..., 0])


def _font() -> ImageFont.FreeTypeFont:
    """Matplotlib's font, which has more scripts than Pillow's. Finding it does not import matplotlib."""
    package = util.find_spec("matplotlib")
    assert package and package.origin
    return ImageFont.truetype(Path(package.origin).with_name("mpl-data") / "fonts/ttf/DejaVuSans.ttf", 11)


def contact_sheet(pictures: Sequence[Image.Image], captions: Sequence[str]) -> Image.Image:
    width = 2 * SIDE + GAP if all(picture.width > 1.9 * picture.height for picture in pictures) else SIDE
    columns = min(len(pictures), WIDTH // (width + GAP))
    height = SIDE + LINE * max(caption.count("\n") + 1 for caption in captions)
    rows = -(-len(pictures) // columns)
    sheet = Image.new("RGB", (columns * (width + GAP), rows * (height + GAP)), "white")
    pen, font = ImageDraw.Draw(sheet), _font()
    for index, (picture, caption) in enumerate(zip(pictures, captions, strict=True)):
        left, top = index % columns * (width + GAP) + GAP // 2, index // columns * (height + GAP) + GAP // 2
        zoom = min(width / picture.width, SIDE / picture.height)
        size = max(1, round(picture.width * zoom)), max(1, round(picture.height * zoom))
        resampling = Image.Resampling.NEAREST if zoom > 2 else Image.Resampling.BICUBIC
        sheet.paste(picture.resize(size, resampling), (left + (width - size[0]) // 2, top + (SIDE - size[1]) // 2))
        for number, line in enumerate(caption.split("\n")):
            while font.getlength(line) > width + GAP - 2:
                line = line[: min(len(line) - 2, 40)] + "…"
            pen.text((left + width / 2, top + SIDE + 2 + number * LINE), line, "#222", font, anchor="mt")
    return sheet
