"""Try every task with every builder, and with an ensemble, a search, resuming and each export.

    [KERAS_BACKEND=jax] python scripts/check_combinations.py [WAY...]

Each pair must work, or be refused with a `ZooError`, whose reason is printed for you to judge. The data is made up.
"""

import contextlib
import csv
import io
import signal
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import loky
import numpy as np
from PIL import Image

import zoo
from zoo import cli
from zoo._utils.libraries import keras
from zoo.config.registry import builders

ROWS = 60
TARGETS = {"multiclass": "kind", "binary": "big", "multilabel": "big,odd", "regression": "size"}
RECIPES = {"pictures": "images", "rows": "table"}
Problem = dict[str, Any]
"""The arguments of `zoo.train`."""


def problems(home: Path) -> dict[str, Problem]:
    rng, numbers = np.random.default_rng(0), range(ROWS)
    for number in numbers:
        Image.fromarray(rng.integers(0, 256, (32, 32, 3), "uint8")).save(home / f"{number}.png")
    inputs = {
        "pictures": {"path": [f"{number}.png" for number in numbers]},
        "rows": {"x": rng.normal(size=ROWS), "town": rng.choice(["Bern", "Linz"], ROWS)},
    }
    targets = {"kind": rng.choice(list("abc"), ROWS), "size": rng.normal(size=ROWS)}
    targets |= {name: rng.integers(2, size=ROWS) for name in ("big", "odd")}
    found = {}
    for (kind, columns), (task, target) in product(inputs.items(), TARGETS.items()):
        columns = columns | {name: targets[name] for name in target.split(",")}
        with (path := home / f"{kind}_{task}.csv").open("w") as file:
            csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
        found[f"{task} of {kind}"] = {"recipe": RECIPES[kind], "data": path, "target": target.split(",")}
    pairs = {"recipe": "mnist_siamese", "data": home / "pictures_multiclass.csv", "target": ["kind"]}
    return found | {"pairs of pictures": pairs}


def trained(problem: Problem, out: Path, overrides: dict[str, Any] | None = None, **options: Any) -> zoo.Run:
    overrides = {"fit.epochs": 2} | (overrides or {})
    run = zoo.train(**problem, overrides=overrides, out=out, workers=1, verbose=False, **options)
    assert not run.card.missing, run.card.missing
    assert np.isfinite(list(zoo.evaluate(out, problem["data"]).values())).any()
    return run


def with_builder(name: str, problem: Problem, out: Path) -> None:
    traits, model = builders()[name].traits, {"builder": name}
    model |= {"weights": "random"} if traits.get("backbone") else {}
    model |= {"source": "mnist_fast"} if "source" in traits.get("paths", ()) else {}
    model |= {"members": 2} if traits.get("member") else {}
    is_tower = problem["recipe"] == "mnist_siamese" and not (traits.get("task") or traits.get("member"))
    trained(problem, out, {("model.tower." if is_tower else "model.") + key: value for key, value in model.items()})


def resumed(problem: Problem, out: Path) -> None:
    def callbacks(stop_at: int) -> list[Any]:
        stop = partial(signal.raise_signal, signal.SIGINT)
        return [keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, _: epoch == stop_at and stop())]

    whole = trained(problem, out / "whole", callbacks=callbacks(-1))
    with contextlib.suppress(KeyboardInterrupt):
        trained(problem, out / "broken", callbacks=callbacks(0))
    assert not (out / "broken/card.json").exists()
    again = trained(problem, out / "broken", callbacks=callbacks(-1), resume=True)
    assert all(map(np.array_equal, whole.model.get_weights(), again.model.get_weights(), strict=True))


def searched(problem: Problem, out: Path) -> None:
    words = ["search", problem["recipe"], "--data", problem["data"], "--target", ",".join(problem["target"])]
    words += ["--trials=2", "--workers=1", "--set=fit.epochs=1", "--space=fit.learning_rate=0.01,0.001", "--out", out]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
        status = cli.run(list(map(str, words)))
    if status:
        raise zoo.ZooError(errors.getvalue().splitlines()[-1])
    zoo.Predictor(out / "best")


def exported(problem: Problem, out: Path) -> None:
    run, refusals = trained(problem, out / "run"), []
    for number, (form, option) in enumerate([("litert", ""), ("litert", "int8"), ("onnx", "int8"), ("onnx", "raw")]):
        options = {"int8": {"int8": True, "data": problem["data"]}, "raw": {"raw": True}}.get(option, {})
        try:
            zoo.export(run.path, form, out / f"{number}.{'onnx' if form == 'onnx' else 'tflite'}", **options)
        except zoo.ZooError as error:
            refusals.append(f"{form} {option}: {error}")
    if refusals:
        raise zoo.ZooError(" | ".join(refusals))


def ways() -> dict[str, Callable[[Problem, Path], None]]:
    of_builders = {name: partial(with_builder, name) for name in builders().entries}
    return of_builders | {"resume": resumed, "search": searched, "export": exported}


def holds(way: str, title: str, problem: Problem) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            ways()[way](problem, Path(scratch, "out"))
            outcome = "works"
        except zoo.ZooError as error:
            outcome = f"refused: {error}"
        except Exception as error:
            outcome = f"FAILED: {error!r}"
    print(f"{way}, {title}: {outcome}", flush=True)
    return not outcome.startswith("FAILED")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, loky.ProcessPoolExecutor(2) as pool:
        cases = [(way, *each) for way, each in product(sys.argv[1:] or ways(), problems(Path(home)).items())]
        sys.exit(not all(list(pool.map(holds, *zip(*cases, strict=True)))))
