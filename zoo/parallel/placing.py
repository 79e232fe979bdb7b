"""Choosing the executor."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from zoo._utils import machine
from zoo.parallel.cluster import ClusterExecutor
from zoo.parallel.executors import Executor, LocalExecutor


@contextmanager
def open_executor(workers: int | None, scheduler: str | None, jobs: int) -> Iterator[Executor]:
    """By default, one local worker for each core, up to one a job and one for each 2 GB of memory."""
    count = min(workers or min(machine.cores(), machine.memory() // 2**31), jobs)
    with closing(
        ClusterExecutor(scheduler) if scheduler else LocalExecutor(count) if count > 1 else Executor()
    ) as executor:
        yield executor
