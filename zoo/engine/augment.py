"""Augmentation. NumPy draws each image's settings from the seed and the step; the compiled loop applies them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from zoo._utils.libraries import keras
from zoo.config.fit import Augment
from zoo.engine.backends.chosen import backend

ops = keras.ops
_DRAWS = (
    "shift_x", "shift_y", "rotate", "zoom", "stretch", "shear", "crop", "crop_x", "crop_y", "flip_x", "flip_y",
    "transpose", "erase", "erase_x", "erase_y", "brightness", "contrast", "saturation", "hue",
)  # fmt: skip
_RGB_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.5959, -0.2746, -0.3213], [0.2115, -0.5227, 0.3112]])
type Draws = dict[str, np.ndarray]


def _matrices(rows: list[list[Any]]) -> np.ndarray:
    """A stack of matrices from one whose cells are numbers or arrays."""
    cells = np.broadcast_arrays(*(cell for row in rows for cell in row))
    return np.stack(cells, axis=-1).reshape(-1, len(rows), len(rows))


def _read_from(side: int, flipped: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """For each image, where each of its rows (or columns) comes from. There are few cases, so it is a look-up."""
    reach, places = np.abs(shifts).max(initial=0), np.array([np.arange(side), np.arange(side)[::-1]])
    cases = np.clip(places[:, None] + np.arange(-reach, reach + 1)[:, None], 0, side - 1).astype(np.int32)
    return cases[flipped.astype(int), shifts + reach]


@dataclass(frozen=True)
class Augmenter:
    settings: Augment = field(compare=False)  # Only `draw` reads these two, and it runs outside the compiled code.
    shape: tuple[int, ...]
    white: float | None
    seed: tuple[int, ...] = field(compare=False)

    def draw(self, first_image: int, count: int) -> Draws:
        """The settings of `count` images, from this place in the run's one long stream of them."""
        bits = np.random.PCG64(list(self.seed))
        bits.advance(first_image * len(_DRAWS))
        uniform = dict(zip(_DRAWS, np.random.Generator(bits).uniform(-1, 1, (count, len(_DRAWS))).T, strict=True))
        drawn = self._geometry(uniform) | self._colours(uniform) | self._erasures(uniform)
        return {
            key: value.astype(np.int32 if key == "moves" else np.float32, copy=False) for key, value in drawn.items()
        }

    def _geometry(self, u: Draws) -> Draws:
        settings, (height, width) = self.settings, self.shape[:2]
        sides = np.array([width, height])
        reach = settings.shift * (sides if settings.shift < 1 else np.ones(2))
        shift = np.stack([u["shift_x"], u["shift_y"]], axis=1)
        flip_x = (u["flip_x"] > 0) & (settings.flip in (True, "horizontal", "both"))
        flip_y = (u["flip_y"] > 0) & (settings.flip in ("vertical", "both"))
        swap = (u["transpose"] > 0) & settings.transpose
        if settings.resamples:
            angle, kept = np.radians(settings.rotate * u["rotate"]), 1 - settings.crop * (u["crop"] + 1) / 2
            size, stretch = kept / (1 + settings.zoom * u["zoom"]), 1 + settings.stretch * u["stretch"]
            # Each matrix takes a pixel of the output to where it is read from.
            linear = _matrices([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) @ _matrices(
                [
                    [size * stretch * (1 - 2 * flip_x), settings.shear * u["shear"]],
                    [0, size / stretch * (1 - 2 * flip_y)],
                ]
            )
            linear = np.where(swap[:, None, None], linear[:, ::-1], linear)
            centre = (sides - 1) / 2
            corner = np.stack([u["crop_x"], u["crop_y"]], axis=1) * (1 - kept[:, None]) * centre
            offset = centre - linear @ centre + shift * reach + corner
            return {"affine": np.column_stack([linear[:, 0], offset[:, 0], linear[:, 1], offset[:, 1], 0 * offset])}
        if not (settings.shift or settings.flip or settings.transpose):
            return {}
        whole = np.round(shift * (np.maximum(np.round(reach), reach > 0) + 0.499)).astype(int)
        columns, rows = _read_from(width, flip_x, whole[:, 0]), _read_from(height, flip_y, whole[:, 1])
        # A pixel's place in the flat image is its row's entry plus its column's.
        rows *= np.where(swap, 1, width).astype(np.int32)[:, None]
        columns *= np.where(swap, width, 1).astype(np.int32)[:, None]
        return {"moves": np.hstack([rows, columns])}

    def _colours(self, u: Draws) -> Draws:
        settings, drawn = self.settings, {}
        if settings.brightness or settings.contrast:
            lift = settings.brightness * u["brightness"] * (self.white or 1)
            drawn["tone"] = np.stack([1 + settings.contrast * u["contrast"], lift], axis=1)
        if (settings.saturation or settings.hue) and self.shape[2] == 3:
            angle, gain = 2 * np.pi * settings.hue * u["hue"], 1 + settings.saturation * u["saturation"]
            cos, sin = gain * np.cos(angle), gain * np.sin(angle)
            in_yiq = _matrices([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
            drawn["colour"] = (np.linalg.inv(_RGB_TO_YIQ) @ in_yiq @ _RGB_TO_YIQ).transpose(0, 2, 1)
        return drawn

    def _erasures(self, u: Draws) -> Draws:
        if not self.settings.erase:
            return {}
        inside = [
            np.abs(np.linspace(-1, 1, side) - u[key][:, None]) < self.settings.erase
            for side, key in zip(self.shape[:2], ("erase_y", "erase_x"), strict=True)
        ]
        return {"erase": np.hstack(inside) * (u["erase"] > 0)[:, None]}

    def apply(self, images: Any, drawn: dict[str, Any]) -> Any:
        """A batch of any dtype, augmented, as float32."""
        height, width, channels = self.shape
        if "moves" in drawn:
            starts = ops.arange(ops.shape(images)[0], dtype="int32") * (height * width)
            rows = drawn["moves"][:, :height] + starts[:, None]
            places = rows[:, :, None] + drawn["moves"][:, None, height:]
            images = backend.gather(ops.reshape(images, (-1, channels)), places)
        images = ops.cast(images, "float32")
        if "affine" in drawn:
            images = ops.image.affine_transform(images, drawn["affine"], fill_mode="nearest")
        if "colour" in drawn:
            mixed = ops.matmul(ops.reshape(images, (-1, height * width, 3)), drawn["colour"])
            images = ops.reshape(mixed, (-1, height, width, 3))
        if "tone" in drawn:
            flat = ops.reshape(images, (-1, height * width * channels))
            gain, lift = drawn["tone"][:, :1], drawn["tone"][:, 1:]
            flat = flat * gain + (ops.mean(flat, axis=1, keepdims=True) * (1 - gain) + lift)
            images = ops.reshape(flat, (-1, height, width, channels))
        if self.white and drawn.keys() & {"colour", "tone"}:
            images = ops.clip(images, 0, self.white)
        if "erase" in drawn:
            images *= 1 - drawn["erase"][:, :height, None, None] * drawn["erase"][:, None, height:, None]
        return images
