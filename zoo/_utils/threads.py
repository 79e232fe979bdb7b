"""Work on many small items, spread over threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

from zoo._utils.machine import cores
from zoo.errors import ZooError


def on_all_cores[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[tuple[Item, Result | ZooError]]:
    """Each item with its result or its error, in order. Only a few are in flight, so memory stays flat."""

    def attempt(item: Item) -> tuple[Item, Result | ZooError]:
        try:
            return item, function(item)
        except ZooError as error:
            return item, error

    remaining = iter(items)
    with ThreadPoolExecutor(cores()) as pool:
        flying: deque[Any] = deque()
        # Groups grow, so that a few large photos use all cores and many small ones share the cost of a task.
        for sent in range(10**9):
            if group := list(islice(remaining, min(32, 1 + sent // 8))):
                flying.append(pool.submit(lambda group: [attempt(item) for item in group], group))
            if flying and (not group or len(flying) > 4 * cores()):
                yield from flying.popleft().result()
            if not flying:
                return


def beside[Result](here: Callable[[], object], there: Callable[[], Result]) -> Result:
    """Do the first in this thread and the second in another, and return the second's result."""
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(there)
        here()
        return other.result()


def in_background[Result](work: Callable[[], Result]) -> Future[Result]:
    pool = ThreadPoolExecutor(1)
    future = pool.submit(work)
    pool.shutdown(wait=False)
    return future
