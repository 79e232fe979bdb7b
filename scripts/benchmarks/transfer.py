"""Transfer against the usual ways, and against training from scratch."""

import statistics
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.bench import Bench, Row, at_least, at_most, shown, spread
from benchmarks.training import fitted, trainer_for
from zoo._utils.console import verbosity
from zoo.config.loading import load_recipe


def costs(bench: Bench) -> Iterator[Row]:
    usual = bench.baseline("fastai_finetune", bench.data / "signs", peer=True)
    yield shown("fastai's `fine_tune` on signs", f"{usual.seconds:.0f} s, {usual.result:.1%}")
    seconds = []
    for cached in (True, False):
        stage = {"freeze": "body", "epochs": 20, "cache_features": cached, "precision": "auto"}
        settings = {"model.source": "resnet18", "model.blocks": 5, "stages": [stage]}
        with verbosity(False):
            trainer, began = trainer_for("finetune", settings, bench.data / "flowers"), time.perf_counter()
            trainer.run()
        seconds.append(time.perf_counter() - began)
    yield at_least(
        "20 frozen ResNet-18 epochs on flowers, cached against not",
        seconds[1] / seconds[0],
        8,
        detail=f"{seconds[0]:.1f} s",
    )


def few_shot(_bench: Bench) -> Iterator[Row]:
    fit = load_recipe("mnist_few_shot").fits[-1].model_dump(exclude_none=True)
    same_net = load_recipe("mnist_low_cnn").model | {"hidden": [], "dropout": 0.5}
    scratch = fit | {"freeze": 0}
    accuracies = []
    for settings in ({}, {"model": same_net, "stages": [scratch]}):
        trainers = (fitted("mnist_few_shot", settings, seed=seed) for seed in range(5))
        accuracies.append(
            [100 * np.mean(np.argmax(each.model(each.dataset.test.x), 1) == each.dataset.test.y) for each in trainers]
        )
    moved, fresh = (100 - statistics.mean(each) for each in accuracies)
    detail = f"{spread(accuracies[0])}% against {spread(accuracies[1])}%"
    yield at_most(
        "`mnist_few_shot`'s errors against the same net's from scratch, 5 draws", moved / fresh, 0.5, detail=detail
    )
