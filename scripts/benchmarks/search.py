"""Searches beside scikit-learn and KerasTuner, and on a cluster."""

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks.bench import Bench, Row, at_least, at_most, shown

# The 20 trials that `baselines/keras_tuner_grid.py` runs too.
GRID = ["mnist_mlp", "--set=fit.epochs=3", "--set=fit.optimizer=adam", "--set=fit.schedule=constant", "--sampler=grid"]
GRID += ["--no-prune", "--space=model.hidden=32,64,96,128", "--space=fit.learning_rate=0.0001,0.0003,0.001,0.003,0.01"]


def estimator(bench: Bench) -> Iterator[Row]:
    ours, plain, sklearn = (
        bench.baseline("randomized_search", bench.data, who, name=f"search_{who}")
        for who in ("zoo", "keras", "sklearn")
    )
    yield at_least("The textbook's randomized search with `ZooClassifier`", 100 * ours.result, 97.47, "%")
    detail = f"{ours.seconds:.0f} s against {plain.seconds:.0f} s, which reached {plain.result:.2%}"
    yield at_least("Against a plain Keras wrapper", plain.seconds / ours.seconds, 3, detail=detail)
    yield shown("scikit-learn's `MLPClassifier`", f"{sklearn.seconds:.0f} s, {sklearn.result:.2%}")
    with_norm = bench.baseline("randomized_search", bench.data, "zoo", "batch_norm", name="search_batch_norm")
    yield at_least("The same search with batch norm", 100 * with_norm.result, 97.47, "%")


def _seconds_on_cluster(bench: Bench, workers: int) -> float:
    """From the first trial's start to the last one's end. The workers have imported Keras by then."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"],
    )
    dask = [sys.executable, "-m", "dask"]
    commands = [[*dask, "scheduler", *local, f"--port={port}"]]
    commands += [
        ["taskset", "-c", str(core), *dask, "worker", address, *local, "--nthreads=1", "--no-nanny", "--preload=keras"]
        for core in range(workers)
    ]
    with ExitStack() as stack:
        for command in commands:
            stack.callback(subprocess.Popen(command, cwd=bench.work, stderr=subprocess.DEVNULL).kill)
        return bench.process(f"cluster_{workers}", "-c", _TIMED_STUDY, address, workers).result


_TIMED_STUDY = """
import pathlib, sys, tempfile, time
from distributed import Client
from zoo.config.loading import load_recipe
from zoo.parallel.cluster import ClusterExecutor
from zoo.search.space import space_of
from zoo.search.study import Plan, Study

Client(sys.argv[1]).wait_for_workers(int(sys.argv[2]))
recipe = load_recipe("mnist_mlp")
study = Study(recipe, space_of(recipe, ["fit.learning_rate=0.001:0.03:log"]), Plan(trials=48, prune=False))
with tempfile.TemporaryDirectory() as folder:
    study.open(pathlib.Path(folder))
    executor, began = ClusterExecutor(sys.argv[1]), time.perf_counter()
    study.run(executor)
print(time.perf_counter() - began)
"""


def command(bench: Bench) -> Iterator[Row]:
    ours = bench.process("search_grid", "-m", "zoo", "search", *GRID).seconds
    theirs = bench.baseline("keras_tuner_grid", bench.data, peer=True).seconds
    yield at_least(
        "`zoo search` on 20 trials, against KerasTuner", theirs / ours, 3, detail=f"{ours:.0f} s against {theirs:.0f} s"
    )
    tiny = ["-m", "zoo", "search", "mnist_mlp", "--data=digits", "--set=fit.epochs=2", "--space=model.hidden=8:200"]
    tenth, whole = (bench.process(f"search_{count}", *tiny, f"--trials={count}", watch=True) for count in (20, 200))
    yield at_most(
        "Peak memory over 200 trials against 20",
        whole.megabytes / tenth.megabytes,
        1.2,
        detail=f"{whole.megabytes:.0f} MB",
    )
    one, two = (_seconds_on_cluster(bench, workers) for workers in (1, 2))
    yield at_least("Two one-core Dask workers against one", one / two, 1.7, detail=f"{two:.0f} s")
