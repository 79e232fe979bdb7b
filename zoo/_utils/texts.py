"""Text files in the encodings that people save them in."""

import gzip
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from zoo.errors import ZooError

_BYTES_LOOKED_AT = 4 * 2**20
_NARROW, _WIDE = ["utf_8", "cp1252"], ["utf_16", "utf_16_le", "utf_16_be"]


def open_text(path: Path) -> IO[str]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as file:
        head = file.read(_BYTES_LOOKED_AT)
    if len(head) == _BYTES_LOOKED_AT:
        # An ASCII byte at an even place starts a character in each of the encodings.
        head = head[: 2 * len(head[::2].rstrip(bytes(range(128, 256)))) - 2]
    possible = _NARROW + _WIDE if b"\0" in head else _NARROW  # In UTF-16, every line's end has a zero byte.
    matches = charset_normalizer.from_bytes(head, cp_isolation=possible, threshold=1.0)
    if (match := matches.best()) is None:
        raise ZooError("it is not text in UTF-8, UTF-16 or Windows-1252")
    # Nearly any bytes are Windows-1252, and may score better as that, but they are never UTF-8 by chance.
    is_utf_8 = match.encoding not in _WIDE and any("utf_8" in each.could_be_from_charset for each in matches)
    return opener(path, "rt", encoding="utf-8-sig" if is_utf_8 else match.encoding)
