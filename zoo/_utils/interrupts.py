"""Ctrl-C and SIGTERM, held back until training is at a point where it can be saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from zoo.errors import Interrupted

_received: list[int] = []


@contextmanager
def deferred(save: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Inside the block, a signal takes effect at the next `check`, after `save`. A second one does so at once."""

    def note(number: int, _frame: object) -> None:
        if _received:
            raise KeyboardInterrupt
        _received.append(number)

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield
        check()
    except Interrupted:
        save()
        raise
    finally:
        _received.clear()
        for number, handler in before.items():
            signal.signal(number, handler)


def check() -> None:
    if _received:
        raise Interrupted("stopped.", _received[0])
