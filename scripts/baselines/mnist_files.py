"""MNIST for the baselines, which do not import the zoo. The first argument is the data folder."""

import gzip
import sys
from pathlib import Path

import numpy as np


def read(prefix: str) -> tuple[np.ndarray, np.ndarray]:
    def content(name: str, header: int) -> np.ndarray:
        packed = Path(sys.argv[1], "mnist", f"{prefix}-{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header)

    return content("images-idx3", 16).reshape(-1, 28, 28, 1) / np.float32(255), content("labels-idx1", 8).astype(int)
