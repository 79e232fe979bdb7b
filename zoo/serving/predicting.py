"""`POST /predict`: admitting a request while there is room, and receiving its body."""

import asyncio
import io
from functools import lru_cache, partial

from starlette.types import Receive

from zoo.inference.predictor import Predictor
from zoo.serving import limits
from zoo.serving.batching import Batcher
from zoo.serving.guards import Headers
from zoo.serving.jobs import Job
from zoo.serving.limits import Refusal
from zoo.serving.options import options_in
from zoo.serving.replies import Reply

_HARMLESS_BYTES = 16_000
"""Such a body keeps no one else out if it stalls, so it is spared the cost of a timer."""


class Predicting:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._batcher = predictor, Batcher(predictor)
        self._options = lru_cache(64)(partial(options_in, predictor))
        self._waiting = self._held_bytes = 0

    def _require_room(self) -> None:
        if self._waiting >= limits.WAITING_REQUESTS or self._held_bytes > limits.WAITING_BYTES:
            raise Refusal(503, "the server is busy: too many requests are waiting. Try again in a moment.")

    async def _body(self, receive: Receive) -> bytes:
        """Bytes count as they come, since a request need not say how many it has."""
        body, has_more = io.BytesIO(), True
        try:
            while has_more:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise Refusal(400, "the body is cut off.")
                self._held_bytes += body.write(message["body"])
                limits.require_at_most(body.tell(), limits.BODY_BYTES, "bytes")
                self._require_room()
                has_more = message["more_body"]
            return body.getvalue()
        finally:
            self._held_bytes -= body.tell()

    async def _body_in_time(self, receive: Receive) -> bytes:
        try:
            async with asyncio.timeout(limits.UPLOAD_SECONDS):
                return await self._body(receive)
        except TimeoutError:
            raise Refusal(408, f"the body took more than {limits.UPLOAD_SECONDS} s to come, the limit.") from None

    async def reply_to(self, query: bytes, headers: Headers, receive: Receive) -> Reply:
        length = int(headers.get(b"content-length", 0))
        limits.require_at_most(length, limits.BODY_BYTES, "bytes")
        options, as_csv = self._options(query), headers.get(b"accept", b"").startswith(b"text/csv")
        if headers.get(b"content-encoding", b"identity") != b"identity":
            raise Refusal(415, "the body must not be compressed.")
        self._require_room()
        body = await (self._body if 0 < length <= _HARMLESS_BYTES else self._body_in_time)(receive)
        self._waiting += 1
        self._held_bytes += len(body)
        try:
            job = Job(self._predictor, options, headers.get(b"content-type", b""), body, as_csv)
            return await self._batcher.reply_to(job)
        finally:
            self._waiting -= 1
            self._held_bytes -= len(body)
