"""Messages for the person at the keyboard. They go to standard error, so that results can be piped."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_verbose = ContextVar("verbose", default=True)


def is_verbose() -> bool:
    return _verbose.get()


@contextmanager
def verbosity(verbose: bool) -> Iterator[None]:
    """Turn messages and progress on or off inside the block."""
    token = _verbose.set(verbose)
    try:
        yield
    finally:
        _verbose.reset(token)


def say(message: str) -> None:
    if is_verbose():
        print(message, file=sys.stderr, flush=True)
