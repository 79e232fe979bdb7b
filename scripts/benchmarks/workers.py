"""Two one-core workers on loopback against one, and what follows from that for more."""

import json
import socket
import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from benchmarks.any_model import on_core
from benchmarks.bench import BASELINES, Bench, Row, at_least, shown

_NAME, _EACH_WORKER = "resnet18", 64
_GRADIENT_BYTES = 4 * 11_181_642
_SECONDS_A_MESSAGE = 1e-4


def _step_seconds(bench: Bench, name: str, core: int, batch_size: int = 2 * _EACH_WORKER, **environment: str) -> float:
    with on_core(core):
        arguments = BASELINES / "keras_backbones.py", batch_size, "auto", "zoo", 1, _NAME
        return bench.process(name, *arguments, **environment).result[_NAME][1]


def efficiency(compute: float, workers: int, gigabits: float) -> float:
    """A ring sends nearly all of the gradient twice, in 2(n - 1) messages. The outputs take another ring."""
    sending = 2 * (workers - 1) / workers * _GRADIENT_BYTES / (gigabits * 1e9 / 8)
    return compute / (compute + sending + 4 * (workers - 1) * _SECONDS_A_MESSAGE)


def _turn(bench: Bench, turn: int) -> tuple[float, float, float]:
    """A step's seconds: alone, together, and on half batches with no exchange."""
    alone = _step_seconds(bench, f"worker-alone-{turn}", 0)
    with ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(2)]

    def worker(index: int) -> float:
        config = {"cluster": {"worker": [f"127.0.0.1:{n}" for n in ports]}, "task": {"type": "worker", "index": index}}
        return _step_seconds(bench, f"worker-{index}-{turn}", index, TF_CONFIG=json.dumps(config))

    with ThreadPoolExecutor(2) as pool:
        together = max(pool.map(worker, range(2)))
        apart = max(pool.map(lambda core: _step_seconds(bench, f"apart-{core}-{turn}", core, _EACH_WORKER), range(2)))
    return alone, together, apart


def scaling(bench: Bench) -> Iterator[Row]:
    alone, together, apart = map(statistics.median, zip(*(_turn(bench, turn) for turn in range(3)), strict=True))
    yield at_least(
        "Two workers against one", alone / together, 1.7, detail=f"{together:.2f} s a step against {alone:.2f} s"
    )
    yield shown("Two processes on half batches that exchange nothing", f"{alone / apart:.2f}× ({apart:.2f} s a step)")
    for what, compute in (("this step", alone / 2), ("a step of 50 ms, as on a GPU", 0.05)):
        for workers in (8, 64):
            shares = (f"{efficiency(compute, workers, speed):.0%} on {speed} Gbit/s" for speed in (10, 100))
            yield shown(f"An estimate of the efficiency of {workers} workers, for {what}", ", ".join(shares))
