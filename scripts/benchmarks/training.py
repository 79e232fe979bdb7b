"""Start-up, time to accuracy, and images a second."""

import itertools
import statistics
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import zoo
from benchmarks.bench import Bench, Row, at_least, at_most, seconds_of, shown
from zoo._utils.console import verbosity
from zoo.training.reading import dataset_for, source_for
from zoo.training.requesting import requested_recipe

_PLAIN = {"fit.schedule": "constant", "data.validation": 0, "data.per_class": 3200}
MODELS = {
    "mlp": ("MLP 64, batch 32", {}),
    "deep_mlp": (
        "MLP 300-300-300-100-50, batch 200",
        {"model.hidden": [300, 300, 300, 100, 50], "fit.batch_size": 200},
    ),
    "small_cnn": ("4-filter CNN, batch 32", {"model.builder": "small_cnn"}),
    "convnet": (
        "Keras's example convnet, batch 128",
        {
            "model": {"builder": "deep_cnn", "filters": [32, 64], "hidden": [], "padding": "valid", "conv_dropout": 0},
            "fit": {"optimizer": "adam", "learning_rate": 0.001, "batch_size": 128},
        },
    ),
}


def trainer_for(recipe: str, overrides: dict[str, Any], data: Any = None, seed: int = 0, callbacks: Any = ()) -> Any:
    from zoo.training.trainer import Trainer

    chosen = requested_recipe(recipe, data, None, overrides, seed)
    return Trainer(
        chosen, dataset_for(chosen, source_for(chosen, data if isinstance(data, tuple) else None)), callbacks
    )


def fitted(*arguments: Any, **options: Any) -> Any:
    with verbosity(False):
        (trainer := trainer_for(*arguments, **options)).run()
    return trainer


def examples_a_second(recipe: str, overrides: dict[str, Any], epochs: int) -> float:
    """In the quickest epoch of a long run that is stopped early."""
    from zoo._utils.libraries import keras

    ends = []

    class Clock(keras.callbacks.Callback):
        def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
            ends.append(time.perf_counter())
            self.model.stop_training = len(ends) == epochs

    trainer = fitted(recipe, overrides | {"fit.epochs": 20}, callbacks=[Clock()])
    return len(trainer.dataset.train) / np.diff(ends).min()


def start(bench: Bench) -> Iterator[Row]:
    yield shown("`import keras`", f"{bench.keras_import:.2f} s")
    for what, arguments, status in (
        ("`import zoo`", ["-c", "import zoo"], 0),
        ("`zoo --help`", ["-m", "zoo", "--help"], 0),
        ("`zoo list`", ["-m", "zoo", "list"], 0),
        ("A recipe error", ["-m", "zoo", "train", "digits", "--set", "fit.epoch=3"], 2),
    ):
        seconds = bench.quick(f"start-{arguments[-1]}", *arguments, status=status)
        yield at_most(f"{what}, as a share of that", 100 * seconds / bench.keras_import, 10, "%", f"{seconds:.2f} s")


def fast(bench: Bench) -> Iterator[Row]:
    usual = bench.keras_example
    yield shown("The baseline: Keras's MNIST example", f"{usual.seconds:.0f} s, {100 * usual.result:.2f}%")
    seconds, accuracies = bench.seeds("mnist_fast", 5, "mnist_fast")
    mean = statistics.mean(seconds)
    yield at_least("`mnist_fast`, seeds 0-4", accuracies, 99.25, "%")
    yield at_least("Its whole process against the baseline's", usual.seconds / mean, 12, detail=f"{mean:.1f} s")
    peak = bench.train("mnist_fast_memory", "mnist_fast", watch=True)[0].megabytes
    yield at_most("Its peak memory, all processes, above importing Keras", peak - bench.keras_megabytes, 400, " MB")
    yield at_least("`digits`, seeds 0-4", bench.seeds("digits", 5, "digits")[1], 98.5, "%")
    seconds, accuracies = bench.seeds("fashion_fast", 3, "fashion_fast")
    mean = statistics.mean(seconds)
    yield at_least("`fashion_fast`, seeds 0-2", accuracies, 92, "%")
    yield at_least("Its whole process against the baseline's", usual.seconds / mean, 5, detail=f"{mean:.1f} s")


def throughput(bench: Bench) -> Iterator[Row]:
    stock = bench.baseline("keras_throughput", bench.data, 1, 16, 64).result
    ours = {name: examples_a_second("mnist_mlp", _PLAIN | settings, 6) for name, (_, settings) in MODELS.items()}
    on_jax = bench.baseline("keras_throughput", bench.data, 1, name="jax", peer=True, KERAS_BACKEND="jax").result
    eager = bench.baseline("torch_throughput", bench.data, peer=True).result
    for name, (title, _) in MODELS.items():
        rates = {"zoo": ours[name], "`fit`": stock[name][0], "best `steps_per_execution`": max(stock[name])}
        rates |= {"JAX": on_jax[name][0], "PyTorch": eager[name]}
        detail = ", ".join(f"{who} {rate / 1000:.1f}k" for who, rate in rates.items())
        yield at_least(f"{title}, against stock `fit`", ours[name] / stock[name][0], 2, detail=detail)
    for what, theirs, target in (
        ("stock `fit`", {k: v[0] for k, v in stock.items()}, 3),
        ("PyTorch eager", eager, 2.5),
    ):
        mean = statistics.geometric_mean(ours[name] / theirs[name] for name in MODELS)
        yield at_least(f"Geometric mean, against {what}", mean, target)


def augmentation(_bench: Bench) -> Iterator[Row]:
    everything = dict.fromkeys(("zoom", "crop", "brightness", "contrast", "saturation", "hue"), 0.1)
    settings = [{}, {"shift": 2}, everything | {"shift": 2, "rotate": 10, "flip": True, "transpose": True}]
    rates: list[list[float]] = [[], [], []]
    for _, index in itertools.product(range(3), range(3)):
        rates[index].append(
            examples_a_second(
                "mnist_fast", {"data.per_class": 2000, "data.validation": 0, "fit.augment": settings[index]}, 4
            )
        )
    plain, shifted, varied = map(max, rates)
    yield at_most("Shifts, of `fast_cnn`'s throughput", 100 * (1 - shifted / plain), 10, "%", f"of {plain / 1000:.0f}k")
    yield at_most("All ten augmentations together", 100 * (1 - varied / plain), 30, "%")


def best(bench: Bench) -> Iterator[Row]:
    usual = bench.keras_example.seconds
    members = bench.train("mnist_best_ensemble", "mnist_best_ensemble", "--workers=1")[1]
    # Trained one after another on all cores, the members are `mnist_best` itself, with the seeds from 0.
    accuracies = [100 * member.metrics["test"]["accuracy"] for member in members.card.members[:3]]
    yield at_least(f"`mnist_best`, seeds 0-{len(accuracies) - 1}", accuracies, 99.7, "%")
    seconds = bench.train("mnist_best", "mnist_best")[0].seconds
    yield at_most("Its whole process against the baseline's", seconds / usual, 2, detail=f"{seconds:.0f} s")
    yield at_least("`mnist_best_ensemble`, seed 0", 100 * members.metrics["test"]["accuracy"], 99.75, "%")
    done, run = bench.train("fashion_best", "fashion_best")
    yield at_least("`fashion_best`, seed 0", 100 * run.metrics["test"]["accuracy"], 94.5, "%")
    yield at_most("Its whole process against the baseline's", done.seconds / usual, 5, detail=f"{done.seconds:.0f} s")
    yield at_least("`mnist_sparse`, seeds 0-2", bench.seeds("mnist_sparse", 3, "mnist_sparse")[1], 97.8, "%")
    yield at_least("Its zero weights", 100 * zoo.Run(bench.work / "mnist_sparse-0").card.zero_share, 90, "%")


_TIMED_RUN = """
import json, time
began = time.perf_counter()
import zoo
from zoo._utils import libraries
from zoo import api
libraries.claim_process()
libraries.import_library("keras")
from zoo.engine.learner import Learner
spent = {"imports": time.perf_counter() - began, "first": 0.0, "later": 0.0, "saving": 0.0}

def timed(function, name):
    def call(*arguments):
        began, result = time.perf_counter(), function(*arguments)
        spent[name(*arguments)] += time.perf_counter() - began
        return result
    return call

Learner.run = timed(Learner.run, lambda learner, step, most: "later" if step else "first")
api.keep_model, api.finish = (timed(each, lambda *_: "saving") for each in (api.keep_model, api.finish))
zoo.train("mnist_fast", verbose=False)
print(json.dumps(spent | {"all": time.perf_counter() - began}))
"""


def shares(bench: Bench) -> Iterator[Row]:
    from zoo._utils.libraries import tf
    from zoo.surgery.graph import graph_of

    spent = bench.process("shares", "-c", _TIMED_RUN).result
    whole = spent.pop("all")
    titles = ("Imports", "Tracing and the first step", "The other steps", "Saving, checking and drawing")
    for title, seconds in (
        *zip(titles, spent.values(), strict=True),
        ("Data, building and scoring", whole - sum(spent.values())),
    ):
        yield shown(title, f"{seconds:.2f} s, {seconds / whole:.0%}")
    trainer = trainer_for("mnist_fast", {})
    kernels = [step for step in graph_of(trainer.model).steps if hasattr(step.layer, "kernel")]
    forward = [2 * np.prod(step.layer.kernel.shape) * np.prod(step.output_shape[:-1]) for step in kernels]
    # The backward pass is two more products for each layer, but one for the first.
    operations = (3 * sum(forward) - forward[0]) * trainer.recipe.fit.steps * trainer.recipe.fit.batch_size
    rate = operations / spent["later"] / 1e9
    for dtype in ("float32", "bfloat16"):
        square = tf.ones((2048, 2048), dtype)
        peak = 2 * 2048**3 / seconds_of(lambda square=square: square @ square) / 1e9
        yield shown(
            f"The steps' arithmetic, against a large {dtype} matrix product",
            f"{rate:.0f} of {peak:.0f} GFLOP/s, {rate / peak:.0%}",
        )
