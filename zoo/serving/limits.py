"""How much the server takes. Each limit is in docs/serving.md and in `GET /model`."""

from zoo.errors import ZooError

BODY_BYTES = 64_000_000
JSON_BYTES = 16_000_000
"""JSON takes up to twenty times its size once it is parsed."""
HEADER_BYTES = 64_000
FILES = 256
PIXELS_A_PICTURE = 64_000_000
PIXELS_A_REQUEST = 2_000_000_000
ROWS = 100_000
CELLS = 5_000_000
"""Of a request's rows, and of its answer."""
EXPLAINED_PICTURES = 32
EXPLAINED_CELLS = 20_000
WAITING_REQUESTS = 256
WAITING_BYTES = 256_000_000
CONNECTIONS = 900
"""Below the 1,024 open files that a process usually may have."""
UPLOAD_SECONDS = 120


def stated() -> dict[str, int]:
    return {name.lower(): value for name, value in globals().items() if name.isupper()}


class Refusal(ZooError):
    """A mistake with an HTTP status of its own. Any other `ZooError` is answered with 422."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def require_at_most(count: int, most: int, what: str) -> None:
    if count > most:
        raise Refusal(413, f"the request has more than {most:,} {what}, the limit. Send it in smaller parts.")
