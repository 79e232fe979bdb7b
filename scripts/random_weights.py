"""Seeded weights and pictures, the same for timm and for the zoo."""

import zlib

import numpy as np


def random_tensor(key: str, shape: tuple[int, ...]) -> np.ndarray:
    """Norms and their statistics are far from doing nothing, so that a mistake in any of them shows."""
    rng = np.random.default_rng(zlib.crc32(key.encode()))
    noise = (rng.random(shape, np.float32) - np.float32(0.5)) * np.float32(12**0.5)
    if key.endswith("weight") and len(shape) > 1:
        return noise * np.float32((1.5 / np.prod(shape[1:])) ** 0.5)
    return noise * np.float32(0.2) + np.float32(key.endswith(("weight", "running_var")))


def pictures(shape: tuple[int, ...]) -> np.ndarray:
    """Two, from 0 to 255: noise, and stripes."""
    noise = np.random.default_rng(0).integers(0, 256, shape)
    return np.stack([noise, np.arange(noise.size).reshape(shape) ** 2 // 997 % 256]).astype(np.float32)
