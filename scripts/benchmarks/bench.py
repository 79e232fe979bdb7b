"""Timing whole processes and calls, and comparing a figure with its target."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil

import zoo
from zoo._utils.cache import data_folder
from zoo._utils.machine import has_bfloat16

BASELINES = Path(__file__).parents[1] / "baselines"
PRECISION = "bfloat16" if has_bfloat16() else "float32"
"""The peers' quicker one on this CPU. Emulated bfloat16 would slow them several times."""
Row = tuple[str, str, str, str]


@dataclass
class Done:
    seconds: float
    megabytes: float
    """The peak of the process and its children together, if it was watched."""
    output: str

    @property
    def result(self) -> Any:
        """What a baseline printed last, as JSON."""
        return json.loads(self.output.splitlines()[-1])


def tree_megabytes(pid: int) -> float:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]) / 1e6
    return 0


class Bench:
    def __init__(self, work: Path, peers: Path | None) -> None:
        self.work, self._peers, self.data = work, peers, data_folder().absolute()
        work.mkdir(parents=True, exist_ok=True)

    def process(
        self, name: str, *arguments: Any, peer: bool = False, watch: bool = False, status: int = 0, **environment: str
    ) -> Done:
        """Run Python in the work folder with an empty cache, unless a process of this name has been run."""
        record, log = self.work / f"{name}.json", self.work / f"{name}.log"
        if record.exists():
            return Done(**json.loads(record.read_text()))
        if peer and not self._peers:
            raise SystemExit("This part needs --peers.")
        shutil.rmtree(cache := self.work / "cache", ignore_errors=True)
        environment = os.environ | {"ZOO_DATA": str(self.data), "ZOO_CACHE": str(cache)} | environment
        command = [self._peers.absolute() if peer else sys.executable, *map(str, arguments)]
        with log.open("w") as errors, log.with_suffix(".out").open("w+") as output:
            began, peak = time.perf_counter(), 0.0
            process = subprocess.Popen(command, cwd=self.work, env=environment, stdout=output, stderr=errors)
            while watch and process.poll() is None:
                peak = max(peak, tree_megabytes(process.pid))
                time.sleep(0.1)
            if process.wait() != status:
                raise SystemExit(f"{name} failed: {log.read_text()[-2000:]}")
            seconds = time.perf_counter() - began
            output.seek(0)
            done = Done(seconds, peak, output.read()[-2000:])
        record.write_text(json.dumps(asdict(done)))
        return done

    def baseline(self, script: str, *arguments: Any, name: str = "", **options: Any) -> Done:
        return self.process(name or script, BASELINES / f"{script}.py", *arguments, **options)

    def train(self, name: str, *arguments: Any, **options: Any) -> tuple[Done, Any]:
        if not (self.work / f"{name}.json").exists():
            shutil.rmtree(self.work / name, ignore_errors=True)
        return self.process(name, "-m", "zoo.train", *arguments, "--out", name, **options), zoo.Run(self.work / name)

    def seeds(self, name: str, count: int, *arguments: Any) -> tuple[list[float], list[float]]:
        """The seconds and test accuracies, in per cent, of seeds from 0."""
        runs = [self.train(f"{name}-{seed}", *arguments, "--seed", seed) for seed in range(count)]
        return [done.seconds for done, _ in runs], [100 * run.metrics["test"]["accuracy"] for _, run in runs]

    def quick(self, name: str, *arguments: Any, **options: Any) -> float:
        return statistics.median(self.process(f"{name}-{n}", *arguments, **options).seconds for n in range(3))

    @cached_property
    def keras_import(self) -> float:
        return self.quick("import_keras", "-c", "import keras")

    @cached_property
    def keras_megabytes(self) -> float:
        return self.process("keras_memory", "-c", "import keras, time; time.sleep(0.3)", watch=True).megabytes

    @cached_property
    def keras_example(self) -> Done:
        return self.baseline("keras_mnist", self.data)


def seconds_of(call: Callable[[], Any], repeats: int = 5, warm: bool = True) -> float:
    """The median, after one call to warm up."""
    times = []
    for _ in range(repeats + warm):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return statistics.median(times[warm:])


def spread(values: Sequence[float], digits: int = 2) -> str:
    deviation = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.{digits}f}{deviation}"


def shown(what: str, measured: str) -> Row:
    return what, measured, "", ""


def at_least(what: str, value: float | Sequence[float], target: float, unit: str = "×", detail: str = "") -> Row:
    return _judged(what, value, target, unit, detail, 1)


def at_most(what: str, value: float | Sequence[float], target: float, unit: str = "×", detail: str = "") -> Row:
    return _judged(what, value, target, unit, detail, -1)


def _judged(what: str, value: float | Sequence[float], target: float, unit: str, detail: str, sign: int) -> Row:
    values = value if isinstance(value, Sequence) else [float(value)]
    mean = statistics.mean(values)
    text = f"{mean:.2g}" if 0 < abs(mean) < 0.1 else spread(values, 0 if abs(mean) > 100 else 2)
    if mean != target and round(mean, 2) == target:
        text = spread(values, 3)
    met = "met" if sign * mean >= sign * target else "**missed**"
    return what, text + unit + (f" ({detail})" if detail else ""), f"{'≥' if sign > 0 else '≤'} {target:g}{unit}", met
