"""Pair models."""

import statistics
import time
from collections.abc import Iterator

import numpy as np
from PIL import Image

import zoo
from benchmarks.bench import Bench, Row, at_least, at_most, seconds_of
from benchmarks.prediction import many_files, test_digits
from benchmarks.training import trainer_for
from zoo.data.named.omniglot import archive, one_shot_runs


def one_shot_accuracy(model: object) -> float:
    """Each query is matched on its own against its run's 20 examples."""
    predictor, files, right = zoo.Predictor(model), archive("all_runs.zip"), []
    for run in one_shot_runs(files):
        queries, examples = (
            predictor.embed([Image.open(files.open(name)) for name in names]) for names in zip(*run, strict=True)
        )
        right += list((queries @ examples.T).argmax(axis=1) == np.arange(len(run)))
    return 100 * float(np.mean(right))


def accuracy(bench: Bench) -> Iterator[Row]:
    seconds, accuracies = bench.seeds("mnist_siamese", 3, "mnist_siamese")
    mean = statistics.mean(seconds)
    yield at_least("`mnist_siamese`, test pairs, seeds 0-2", accuracies, 99.5, "%")
    yield at_least(
        "Its whole process against the baseline's", bench.keras_example.seconds / mean, 4, detail=f"{mean:.0f} s"
    )
    bench.seeds("omniglot_siamese", 3, "omniglot_siamese")
    accuracies = [one_shot_accuracy(bench.work / f"omniglot_siamese-{seed}") for seed in range(3)]
    yield at_least("`omniglot_siamese`, the 20 one-shot runs, seeds 0-2", accuracies, 93, "%")


def costs(bench: Bench) -> Iterator[Row]:
    trainer = trainer_for("mnist_pairs", {})
    learner = trainer.stage(0).engine(0.01).learner

    def epoch() -> None:
        """The same epoch each time, so its pairs are drawn only once."""
        step = 0
        while step < learner.batches.steps_per_epoch:
            step += learner.run(step, 1000)[0].steps

    drawing = seconds_of(lambda: trainer.dataset.train.for_epoch(np.random.default_rng(0)))
    yield at_most("Drawing pairs, of an epoch of `mnist_pairs`", 100 * drawing / (drawing + seconds_of(epoch)), 10, "%")
    folder, predictor = (
        many_files(bench.work / "digits_10000", test_digits()[0], 10_000),
        zoo.Predictor("mnist_siamese"),
    )
    embedding, began = 2 * seconds_of(lambda: predictor.embed(folder), 1), time.perf_counter()
    zoo.Gallery(predictor, folder).classify(folder)
    seconds = time.perf_counter() - began
    yield at_most(
        "10,000 queries on 10,000 examples, against embedding both", seconds / embedding, 3, detail=f"{seconds:.1f} s"
    )
