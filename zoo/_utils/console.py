"""Messages for the person at the keyboard. They go to standard error, so that results can be piped."""

import re
import shlex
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


def quoted(path: object) -> str:
    """As one word of a command that this system's shell runs."""
    if sys.platform == "win32":
        return str(path) if re.fullmatch(r"[\w.:/\\-]+", str(path)) else f'"{path}"'
    return shlex.quote(str(path))
