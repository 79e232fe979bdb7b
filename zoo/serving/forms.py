"""The files of a multipart form. They stay in memory, and their names are only labels."""

from typing import Any, NamedTuple

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from zoo.serving import limits
from zoo.serving.limits import Refusal

FIELD = "files"
_LONGEST_NAME = 1000


class File(NamedTuple):
    name: str
    content: bytes


class _Parts:
    """What the parser reports, piece by piece."""

    def __init__(self) -> None:
        self.files: list[File] = []
        self.is_whole = False
        self.on_part_begin()

    def on_part_begin(self) -> None:
        self._header, self._disposition, self._pieces = b"", b"", list[bytes]()

    def on_header_field(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def on_header_value(self, data: bytes, start: int, end: int) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition += data[start:end]

    def on_header_end(self) -> None:
        self._header = b""

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        self._pieces.append(data[start:end])

    def on_part_end(self) -> None:
        _, said = parse_options_header(self._disposition)
        field = said.get(b"name", b"").decode(errors="replace")
        if field != FIELD:
            raise Refusal(422, f'the form has the field "{field[:100]}". Send the files in the field "{FIELD}".')
        name = said.get(b"filename", b"")[:_LONGEST_NAME].decode(errors="replace")
        self.files.append(File(name or f"file {len(self.files) + 1}", b"".join(self._pieces)))
        limits.require_at_most(len(self.files), limits.FILES, "files")

    def on_end(self) -> None:
        self.is_whole = True


_EVENTS = [name for name in vars(_Parts) if name.startswith("on_")]


def files_in(content_type: bytes, body: bytes) -> list[File]:
    if not (boundary := parse_options_header(content_type)[1].get(b"boundary")):
        raise Refusal(400, "the Content-Type of a multipart form needs a boundary.")
    parts = _Parts()
    callbacks: Any = {name: getattr(parts, name) for name in _EVENTS}
    try:
        MultipartParser(boundary, callbacks).write(body)
    except FormParserError as error:
        raise Refusal(400, f"the multipart form is malformed: {error}.") from None
    if not parts.is_whole:
        raise Refusal(400, "the multipart form is cut off, or has another boundary than its Content-Type says.")
    if not parts.files:
        raise Refusal(422, f'the form is empty. Send the files in the field "{FIELD}".')
    return parts.files
