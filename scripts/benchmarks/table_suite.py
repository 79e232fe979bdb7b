"""`table` on ten real tables, beside default CatBoost and LightGBM."""

import csv
import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import zoo
from benchmarks.bench import Bench, Done, Row, at_least, at_most, seconds_of, shown
from zoo._utils.console import verbosity
from zoo.tasks.chances import calibration_error

SEEDS = 3
_IN_ONE_PROCESS = """
import sys, pathlib, zoo
for folder in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    out, seed = f"suite-{sys.argv[2]}/{folder.name}", int(sys.argv[2])
    zoo.train("table", data=folder / "train.csv", overrides={"data.test": 0}, seed=seed, out=out)
"""


def _trained(bench: Bench, seed: int) -> tuple[Done, dict[Path, Path]]:
    """Each table's run and its test file."""
    done = bench.process(f"suite-{seed}", "-c", _IN_ONE_PROCESS, suite := bench.data / "table_suite", seed)
    return done, {bench.work / f"suite-{seed}" / each.name: each / "test.csv" for each in sorted(suite.iterdir())}


def _truth(test: Path) -> list[str]:
    with test.open() as file:
        return [row[-1] for row in csv.reader(file)][1:]


def _loss(run: Path, test: Path) -> float:
    predictor = zoo.Predictor(run)
    outputs, truth = predictor.predict(test), _truth(test)
    if not predictor.classes:
        return float(np.sqrt(np.mean((outputs[:, 0] - np.array(truth, float)) ** 2)))
    return float(-np.log(outputs[range(len(truth)), [predictor.classes.index(each) for each in truth]]).mean())


def beside_boosting(bench: Bench) -> Iterator[Row]:
    catboost, lightgbm = (
        bench.baseline("boosted_tables", bench.data / "table_suite", name, name=name, peer=True)
        for name in ("catboost", "lightgbm")
    )
    runs = [_trained(bench, seed) for seed in range(SEEDS)]
    theirs = np.array([each["loss"] for each in catboost.result.values()])
    light = np.array([each["loss"] for each in lightgbm.result.values()]) / theirs
    ours = np.array([[_loss(*each) for each in files.items()] for _, files in runs]) / theirs
    for name, own, other in zip(catboost.result, ours.T, light, strict=True):
        yield at_most(f"{name}: loss as a share of CatBoost's", own.tolist(), 1.05, "", f"LightGBM {other:.2f}")
    means = [statistics.geometric_mean(each) for each in ours]
    yield at_most("The geometric mean", means, 0.94, "", f"LightGBM {statistics.geometric_mean(light):.2f}")
    yield at_least("Tables won", int(np.sum(ours.mean(axis=0) < 1)), 6, "")
    seconds = statistics.mean(done.seconds for done, _ in runs)
    detail = f"{seconds:.0f} s against {catboost.seconds:.0f} s; LightGBM {lightgbm.seconds:.0f} s"
    yield at_most("Time for the ten, as a share of CatBoost's", seconds / catboost.seconds, 0.67, "", detail)


def _first_row(test: Path) -> dict[str, object]:
    with test.open() as file:
        row = next(csv.DictReader(file))
    return {
        key: float(cell) if cell.lstrip("-").replace(".", "", 1).isdigit() else cell or None
        for key, cell in row.items()
    }


def trust(bench: Bench) -> Iterator[Row]:
    errors, marked, slowest_row, slowest_reasons = [], {}, 0.0, 0.0
    for run, test in _trained(bench, 0)[1].items():
        predictor, truth, row = zoo.Predictor(run), _truth(test), _first_row(test)
        outputs, marked[run.name] = predictor.predict(test), 100 * predictor.unfamiliar(test).mean()
        slowest_row = max(slowest_row, seconds_of(lambda row=row, call=predictor.predict: call(row), 200))
        with verbosity(False):
            x = np.resize(zoo.prepare(run, test), (1000, *predictor.card.input.shape))
        slowest_reasons = max(slowest_reasons, seconds_of(lambda x=x, call=predictor.explain: call(x), 1, warm=False))
        if predictor.classes:
            y = np.array([predictor.classes.index(each) for each in truth])
            errors.append(calibration_error(*predictor.task.claims(y, outputs)))
        elif len(truth) >= 1000:
            (low, high), y = predictor.interval(test, 0.9), np.array(truth, float)[:, None]
            covered, constant = np.mean((low <= y) & (y <= high)), 2 * np.quantile(np.abs(y - outputs), 0.9)
            yield shown(f"{run.name}: rows inside their 90% interval", f"{covered:.1%}")
            yield at_most("Its mean width, against a constant one that holds 90%", np.mean(high - low) / constant, 1)
    yield at_most("Calibration error, as the mean of the tables with classes", statistics.mean(errors), 0.02, "")
    most = max(marked, key=marked.__getitem__)
    yield at_most("Test rows marked as unfamiliar, at most", marked[most], 1, "%", most)
    yield at_most("One row from a dict, on the slowest table", 1000 * slowest_row, 0.5, " ms")
    yield at_most("Reasons for 1,000 rows, on the slowest table", slowest_reasons, 10, " s")
