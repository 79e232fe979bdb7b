"""Text files in the encodings that people save them in."""

import gzip
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from zoo.errors import ZooError

_BYTES_LOOKED_AT = 4 * 2**20
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


def open_text(path: Path) -> IO[str]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as file:
        head = file.read(_BYTES_LOOKED_AT)
    if len(head) == _BYTES_LOOKED_AT:
        head = head[: head.rfind(b"\n") // 2 * 2] or head
    match = charset_normalizer.from_bytes(head, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if match is None:
        raise ZooError("it is not text in UTF-8, UTF-16 or Windows-1252")
    return opener(path, "rt", encoding="utf-8-sig" if match.encoding in ("utf_8", "ascii") else match.encoding)
