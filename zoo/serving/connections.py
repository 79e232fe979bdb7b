"""uvicorn's quick HTTP protocol, with a limit on the headers and one system call for each reply."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from zoo.serving import limits


class _Gathering:
    """uvicorn writes a reply's head and its body apart, and each write costs as much as a small model's answer."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop, self._pieces = transport, loop, list[bytes]()
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._pieces:
            self._loop.call_soon(self._flush)
        self._pieces.append(data)

    def _flush(self) -> None:
        pieces, self._pieces = self._pieces, []
        if pieces and not self.is_closing():
            self._transport.write(b"".join(pieces))

    def close(self) -> None:
        self._flush()
        self._transport.close()


class Connection(HttpToolsProtocol):
    _outside_a_body = 0
    """The bytes that have come since the last of a body. The parser would keep any number."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = _Gathering(transport, self.loop)  # type: ignore[assignment]

    def data_received(self, data: bytes | memoryview) -> None:
        self._outside_a_body += len(data)
        super().data_received(data)
        if self._outside_a_body > limits.HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers have more than {limits.HEADER_BYTES:,} bytes, the limit.")

    def on_body(self, body: bytes) -> None:
        self._outside_a_body = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._outside_a_body = 0
        super().on_message_complete()
