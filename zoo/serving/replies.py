"""Replies, written straight to the connection. FastAPI's own would cost more than a small model's answer does."""

from dataclasses import dataclass

from pydantic_core import to_json
from starlette.types import Send

from zoo.errors import ZooError
from zoo.serving.limits import Refusal

_HEADERS_OF = {401: [(b"www-authenticate", b"Bearer")], 405: [(b"allow", b"POST")], 503: [(b"retry-after", b"1")]}


@dataclass(slots=True)
class Reply:
    body: bytes
    content_type: bytes = b"application/json"
    status: int = 200

    async def send(self, send: Send) -> None:
        headers = [(b"content-type", self.content_type), (b"content-length", b"%d" % len(self.body))]
        headers += _HEADERS_OF.get(self.status, ())
        await send({"type": "http.response.start", "status": self.status, "headers": headers})
        await send({"type": "http.response.body", "body": self.body})


def error_reply(error: ZooError) -> Reply:
    return Reply(to_json({"detail": str(error)}), status=error.status if isinstance(error, Refusal) else 422)
