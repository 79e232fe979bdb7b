"""Jobs on a Dask cluster, whose workers share no disk with us."""

import io
import logging
import pickle
import threading
import uuid
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError
from importlib import metadata
from typing import Any

import numpy as np

from zoo.config import registry
from zoo.data.disk import DiskArray
from zoo.errors import ZooError, import_extra
from zoo.parallel.executors import Executor, run_in_worker

CONNECT_SECONDS = 5
_one_at_a_time = threading.Lock()
_unpacked: dict[str, Any] = {}


def _version_asker() -> Callable[[], str]:
    # An inner function is sent as code, so it also runs on a worker that lacks the zoo.
    def version() -> str:
        from importlib import metadata

        return next((each.version for each in metadata.distributions(name="zoo-keras")), "not installed")

    return version


def _pack(value: Any) -> bytes:
    """The value as bytes, with the rows of any array on our disk in it."""

    class Packer(pickle.Pickler):
        def reducer_override(self, item: Any) -> Any:
            return (np.asarray, (item[np.arange(len(item))],)) if isinstance(item, DiskArray) else NotImplemented

    Packer(file := io.BytesIO(), protocol=5).dump(value)
    return file.getvalue()


def _run(plugins: registry.Additions, function: Callable[..., Any], key: str, packed: bytes, *arguments: Any) -> Any:
    # Seeding borrows a global generator, so a worker with several threads still takes its jobs in turn.
    with _one_at_a_time:
        if key not in _unpacked:
            _unpacked.clear()
            _unpacked[key] = pickle.loads(packed)
        return run_in_worker(plugins, function, _unpacked[key], *arguments)


class ClusterExecutor(Executor):
    shares_disk = False

    def __init__(self, address: str) -> None:
        self._dask = import_extra("distributed", "cluster")
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        try:
            self._client = self._dask.Client(address, timeout=CONNECT_SECONDS)
        except (OSError, ValueError, TypeError) as error:
            raise ZooError(
                f"no Dask scheduler answers at {address} ({str(error)[:100]}). Start one with `dask scheduler`."
            ) from None
        try:
            self._check_workers(address)
        except ZooError:
            self.close()
            raise

    def _check_workers(self, address: str) -> None:
        try:
            self._client.wait_for_workers(1, timeout=2 * CONNECT_SECONDS)
        except TimeoutError:
            raise ZooError(
                f"the scheduler at {address} has no workers. Start some with `dask worker {address}`."
            ) from None
        ours = metadata.version("zoo-keras")
        for worker, theirs in self._client.run(_version_asker()).items():
            if theirs != ours:
                raise ZooError(
                    f"the zoo on the worker {worker} is {theirs}, but here it is {ours}. Install the same there."
                )

    @property
    def workers(self) -> int:  # type: ignore[override]
        return max(1, len(self._client.nthreads()))

    def share(self, value: Any) -> Any:
        """The scheduler keeps it. What is scattered lives only on workers, and can be lost with one of them."""
        with warnings.catch_warnings(action="ignore"):  # Dask advises against a large task.
            return f"data-{uuid.uuid4().hex}", self._client.submit(bytes, _pack(value), pure=False)

    def submit(self, function: Callable[..., Any], shared: Any, *arguments: Any) -> Any:
        return self._client.submit(_run, registry.additions(), function, *shared, *arguments, pure=False)

    def wait(self, jobs: list[Any]) -> list[Any]:
        """Dask runs the job of a lost worker again on another."""
        try:
            done = self._dask.wait(jobs, return_when="FIRST_COMPLETED").done
        except CancelledError:
            raise ZooError(
                "the cluster lost its scheduler or all of its workers. Start it again, and add --resume."
            ) from None
        return [job for job in jobs if job in done]

    def close(self) -> None:
        self._client.close()
