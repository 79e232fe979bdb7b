"""Where jobs run: here, in local worker processes, or on a Dask cluster. Callers cannot tell which."""

import os
import pickle
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from pathlib import Path
from typing import Any

from zoo._utils import libraries, machine
from zoo._utils.console import verbosity
from zoo.config import registry
from zoo.errors import ZooError


class Executor:
    """Runs each job in this process, when its result is waited for. A job is `function(shared, *arguments)`."""

    workers = 1
    shares_disk = True

    def share(self, value: Any) -> Any:
        """A handle for something large that many jobs need. It goes to each worker once."""
        return value

    def submit(self, function: Callable[..., Any], shared: Any, *arguments: Any) -> Any:
        job: Any = futures.Future()
        job.call = lambda: function(shared, *arguments)
        return job

    def wait(self, jobs: list[Any]) -> list[Any]:
        """Those of the jobs that have ended, once one has. Each has `result()`."""
        try:
            jobs[0].set_result(jobs[0].call())
        except Exception as error:
            jobs[0].set_exception(error)
        return jobs[:1]

    def close(self) -> None:
        pass


def run_in_worker(plugins: registry.Additions, function: Callable[..., Any], shared: Any, *arguments: Any) -> Any:
    registry.adopt(plugins)
    with verbosity(False):
        return function(shared, *arguments)


_shared_here: dict[Path, Any] = {}


def _run_on_file(plugins: registry.Additions, function: Callable[..., Any], path: Path, *arguments: Any) -> Any:
    if path not in _shared_here:
        _shared_here[path] = pickle.loads(path.read_bytes())  # Written by our parent, in its private folder.
    return run_in_worker(plugins, function, _shared_here[path], *arguments)


_slot: list[Any] = []
_MOST_GROWTH_BYTES = 150_000_000


def _take_share(folder: str, workers: int) -> None:
    """Keep to a share of the cores that no living worker has, and to the GPU that goes with it."""
    from filelock import FileLock, Timeout

    for index in range(workers):
        with suppress(Timeout):
            _slot.append(FileLock(Path(folder, f"slot{index}"), timeout=0).acquire())
            if cards := machine.nvidia_cards():
                os.environ["CUDA_VISIBLE_DEVICES"] = cards[index % len(cards)]
            if hasattr(os, "sched_setaffinity"):
                allowed = sorted(os.sched_getaffinity(0))
                os.sched_setaffinity(0, allowed[index::workers] or allowed)
            return


def _start_worker(parent: int, folder: str, workers: int, alone: bool) -> None:
    import psutil
    from loky import process_executor

    def leave_with_parent() -> None:
        # On Windows an orphan keeps the id of its parent, so it is the process itself that is watched.
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()
    if hasattr(os, "setsid"):
        os.setsid()  # Ctrl-C is for the parent, which passes it on.
    _take_share(folder, workers)
    process_executor._MAX_MEMORY_LEAK_SIZE = _MOST_GROWTH_BYTES
    if alone:
        libraries.claim_process()


class LocalExecutor(Executor):
    """Workers that live for many jobs, so each imports Keras once, on its own share of the cores."""

    def __init__(self, workers: int) -> None:
        import loky

        self.workers = workers
        threads = max(1, machine.cores() // workers)
        self._folder = tempfile.TemporaryDirectory(prefix="zoo-")
        limits = dict.fromkeys(("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS"), str(threads))
        # loky, unlike multiprocessing, does not run the caller's script again, and can send its functions.
        # It also replaces a worker whose memory has grown, as TensorFlow's does with each model.
        self._pool = loky.ProcessPoolExecutor(
            workers,
            initializer=_start_worker,
            initargs=(os.getpid(), self._folder.name, workers, not any(registry.additions())),
            env=limits,
        )
        self._jobs: list[Any] = []

    def share(self, value: Any) -> Path:
        with tempfile.NamedTemporaryFile(dir=self._folder.name, delete=False) as file:
            pickle.dump(value, file, protocol=5)
        return Path(file.name)

    def submit(self, function: Callable[..., Any], shared: Any, *arguments: Any) -> Any:
        job = self._pool.submit(_run_on_file, registry.additions(), function, shared, *arguments)
        self._jobs = [*(each for each in self._jobs if not each.done()), job]
        return job

    def wait(self, jobs: list[Any]) -> list[Any]:
        done = futures.wait(jobs, return_when=futures.FIRST_COMPLETED).done
        if any(isinstance(job.exception(), futures.BrokenExecutor) for job in done):
            raise ZooError("a worker process was killed, perhaps for lack of memory. Try --workers 1 --resume.")
        return [job for job in jobs if job in done]

    def close(self) -> None:
        if unfinished := [job for job in self._jobs if not job.done()]:
            # SIGTERM makes a training worker save a checkpoint.
            for process in list(self._pool._processes.values()):
                with suppress(ProcessLookupError):
                    process.terminate()
            futures.wait(unfinished, timeout=1.2, return_when=futures.ALL_COMPLETED)
        self._pool.shutdown(kill_workers=True)
        self._folder.cleanup()
