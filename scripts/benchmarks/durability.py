"""What checkpoints cost, and whether memory grows from run to run."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import zoo
from benchmarks.bench import Bench, Row, at_least, at_most
from benchmarks.training import trainer_for
from zoo._utils.console import verbosity
from zoo.runs.checkpoints import Checkpoints

FIFTY_RUNS = """
import psutil, tempfile, zoo
sizes = []
for seed in range(50):
    with tempfile.TemporaryDirectory() as out:
        zoo.train("digits", seed=seed, overrides={"fit.epochs": 1}, out=out, verbose=False)
    sizes.append(psutil.Process().memory_info().rss / 1e6)
print(sizes[-1] - sizes[0])
"""


class TimedCheckpoints(Checkpoints):
    spent = 0.0

    def save_if_due(self, state: object) -> None:
        began = time.perf_counter()
        super().save_if_due(state)
        self.spent += time.perf_counter() - began


def _seconds_to_stop(bench: Bench, recipe: str) -> float:
    """From Ctrl-C to exit, once the run is in its stride. It must have left a newer checkpoint."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "zoo.train", recipe, "--out", out, "--set=checkpoint_seconds=2"]
        with subprocess.Popen(command, cwd=bench.work, stderr=subprocess.DEVNULL) as process:
            while not (before := set(Path(out).rglob("checkpoint-*[0-9].npz"))):
                time.sleep(0.1)
            time.sleep(0.5)
            began = time.perf_counter()
            process.send_signal(signal.SIGINT)
        assert process.returncode == 130 and set(Path(out).rglob("checkpoint-*[0-9].npz")) - before
        return time.perf_counter() - began


def _whole_runs_of_twenty(bench: Bench) -> int:
    """Started at once, on one folder of photos and one empty cache."""
    with tempfile.TemporaryDirectory() as home:
        command = [
            sys.executable,
            "-m",
            "zoo.train",
            "mnist_softmax",
            "--data",
            bench.data / "signs/train",
            "--set=fit.epochs=1",
        ]
        options = {
            "cwd": home,
            "env": os.environ | {"ZOO_CACHE": home},
            "stdout": subprocess.DEVNULL,
            "stderr": subprocess.DEVNULL,
        }
        for process in [subprocess.Popen(command, **options) for _ in range(20)]:
            process.wait()
        cards = [zoo.Run(card.parent).card for card in Path(home).glob("runs/*/card.json")]
        return sum(not card.missing and card.metrics == cards[0].metrics for card in cards)


def costs(bench: Bench) -> Iterator[Row]:
    trainer, checkpoints = (
        trainer_for("mnist_deep_cnn", {"fit.epochs": 1}),
        TimedCheckpoints(bench.work / "checkpoints", 1),
    )
    began = time.perf_counter()
    with verbosity(False):
        trainer.run(checkpoints)
    share = 100 * checkpoints.spent / (time.perf_counter() - began)
    yield at_most("Checkpoints of `mnist_deep_cnn`, even when asked for each second", share, 2, "%")
    yield at_most("Growth over 50 `zoo.train` calls", bench.process("fifty", "-c", FIFTY_RUNS).result, 200, " MB")
    for recipe in ("mnist_deep_cnn", "mnist_ensemble"):
        yield at_most(f"Ctrl-C to exit, `{recipe}`", _seconds_to_stop(bench, recipe), 2, " s")
    yield at_least("Whole and equal runs, of twenty started at once", _whole_runs_of_twenty(bench), 20, "")
