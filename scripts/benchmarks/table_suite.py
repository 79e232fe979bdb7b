"""`table` on ten real tables, beside default CatBoost and LightGBM."""

import csv
import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import zoo
from benchmarks.bench import Bench, Done, Row, at_least, at_most, seconds_of, shown
from benchmarks.own_data import made_table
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


def _uncalibrated(bench: Bench, test: Path) -> Path:
    name, settings = f"uncalibrated-{test.parent.name}", ("--set=data.test=0", "--set=calibrate=false")
    return bench.train(name, "table", "--data", test.with_name("train.csv"), *settings)[1].path


def _error_by_luck(chances: np.ndarray) -> float:
    """The calibration error that chances which are exactly right would show on so few rows."""
    draws = np.random.default_rng(0).random((100, len(chances)))
    return statistics.mean(calibration_error(chances, draw < chances) for draw in draws)


def _first_row(test: Path) -> dict[str, object]:
    with test.open() as file:
        row = next(csv.DictReader(file))
    return {
        key: float(cell) if cell.lstrip("-").replace(".", "", 1).isdigit() else cell or None
        for key, cell in row.items()
    }


def trust(bench: Bench) -> Iterator[Row]:
    errors, by_luck, losses, marked, slowest_row, slowest_reasons = [], [], [], {}, 0.0, 0.0
    for run, test in _trained(bench, 0)[1].items():
        predictor, truth, row = zoo.Predictor(run), _truth(test), _first_row(test)
        outputs, marked[run.name] = predictor.predict(test), 100 * predictor.unfamiliar(test).mean()
        slowest_row = max(slowest_row, seconds_of(lambda row=row, call=predictor.predict: call(row), 200))
        with verbosity(False):
            x = np.resize(zoo.prepare(run, test), (1000, *predictor.card.input.shape))
        slowest_reasons = max(slowest_reasons, seconds_of(lambda x=x, call=predictor.explain: call(x), 1, warm=False))
        if predictor.classes:
            y = np.array([predictor.classes.index(each) for each in truth])
            chances, are_true = predictor.task.claims(y, outputs)
            errors.append(calibration_error(chances, are_true))
            by_luck.append(_error_by_luck(chances))
            losses.append(_loss(run, test) / _loss(_uncalibrated(bench, test), test))
        elif len(truth) >= 1000:
            (low, high), y = predictor.interval(test, 0.9), np.array(truth, float)[:, None]
            covered, constant = np.mean((low <= y) & (y <= high)), 2 * np.quantile(np.abs(y - outputs), 0.9)
            yield shown(f"{run.name}: rows inside their 90% interval", f"{covered:.1%}")
            yield at_most("Its mean width, against a constant one that holds 90%", np.mean(high - low) / constant, 1)
    detail = f"exact chances would show {statistics.mean(by_luck):.3f}"
    yield at_most(
        "Calibration error, as the mean of the tables with classes", statistics.mean(errors), 0.02, "", detail
    )
    detail = f"from {min(losses):.3f} to {max(losses):.3f}"
    yield at_most(
        "Their log loss, against that with no calibration", statistics.geometric_mean(losses), 1, detail=detail
    )
    most = max(marked, key=marked.__getitem__)
    yield at_most("Test rows marked as unfamiliar, at most", marked[most], 1, "%", most)
    yield at_most("One row from a dict, on the slowest table", 1000 * slowest_row, 0.5, " ms")
    yield at_most("Reasons for 1,000 rows, on the slowest table", slowest_reasons, 10, " s")


def _made(shape: str, rng: np.random.Generator) -> dict[str, np.ndarray]:
    if shape == "10,000 categories":
        shop, x = rng.integers(10_000, size=100_000), rng.normal(size=100_000)
        return {"shop": np.char.add("s", shop.astype(str)), "x": x, "y": rng.normal(size=10_000)[shop] + x / 2}
    rows, width = {"2,000 columns": (3000, 2000), "50 rows": (50, 4), "a 1% class": (20_000, 10)}[shape]
    x = rng.normal(size=(width, rows)).round(4)
    y = x[0] + x[1] + 0.3 * rng.normal(size=rows)
    return {f"x{n}": each for n, each in enumerate(x)} | {"y": y > np.quantile(y, 0.99) if "class" in shape else y}


def shapes(bench: Bench) -> Iterator[Row]:
    """Made-up tables whose targets can be all but predicted."""
    for number, shape in enumerate(("10,000 categories", "2,000 columns", "50 rows", "a 1% class")):
        columns = _made(shape, np.random.default_rng(0))
        with (path := bench.work / f"shape_{number}.csv").open("w") as file:
            csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
        done, run = bench.train(f"run_shape_{number}", "table", "--data", path)
        name = "r2" if "r2" in run.metrics["test"] else "roc_auc"
        yield shown(
            f"A table with {shape}", f"{name.replace('_', ' ')} {run.metrics['test'][name]:.3f} ({done.seconds:.0f} s)"
        )
    yield from _million_rows(bench)


def _million_rows(bench: Bench) -> Iterator[Row]:
    million = made_table(bench.work / "rows_1000000.csv", 1_000_000)
    done, run = bench.train("large_rows_1000000", "table", "--data", million, watch=True)
    yield shown("A million rows, whole process", f"{done.seconds:.0f} s, {run.metrics['test']['accuracy']:.1%}")
    yield at_most("Its peak memory above importing Keras", done.megabytes - bench.keras_megabytes, 700, " MB")
    for peer in ("linear", "boosting"):
        done = bench.baseline("sklearn_table", million, peer, name=f"million_{peer}")
        yield shown(f"scikit-learn: {peer}", f"{done.seconds:.0f} s, {done.result:.1%}")
    done = bench.process("predict_million", "-m", "zoo", "predict", run.path, million, "--output", "million.csv")
    yield at_most("`zoo predict` on a million rows", done.seconds, 15, " s")
