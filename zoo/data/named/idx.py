"""The IDX files of MNIST and Fashion-MNIST."""

import gzip
import hashlib
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from zoo.errors import ZooError

MAX_BYTES = 100_000_000


def parse_idx(content: bytes) -> np.ndarray:
    """The header is two zero bytes, 8 for unsigned bytes, the rank, and each size as a big-endian int."""
    rank = content[3] if len(content) >= 4 and content[:3] == b"\0\0\x08" else 0
    start = 4 + 4 * rank
    if not 1 <= rank <= 4 or len(content) < start:
        raise ZooError("is not an IDX file of bytes.")
    shape = struct.unpack(f">{rank}I", content[4:start])
    if not all(shape) or len(content) - start != math.prod(shape):
        raise ZooError(f"is truncated or damaged: it has {len(content) - start:,} values for the shape {shape}.")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


def read_idx(path: Path, sha256: str) -> np.ndarray:
    """The checksum is of the unpacked bytes, because mirrors compress them differently."""
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            content = file.read(MAX_BYTES)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ZooError(f"is truncated or damaged ({error}).") from None
    array = parse_idx(content)
    if hashlib.sha256(content).hexdigest() != sha256:
        raise ZooError("has the wrong checksum, so it is not the published file.")
    return array
