"""What checkpoints cost, and whether memory grows from run to run."""

import time
from collections.abc import Iterator

from benchmarks.bench import Bench, Row, at_most
from benchmarks.training import trainer_for
from zoo.console import verbosity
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
