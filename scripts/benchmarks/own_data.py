"""Tables and folders of images, small and large."""

import statistics
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
from PIL import Image
from sklearn import ensemble, linear_model, metrics

from benchmarks.bench import Bench, Row, at_least, at_most, shown, spread
from benchmarks.training import fitted

TABLES = {"penguins": "species", "titanic": "survived", "data-03-diabetes": "-1", "mpg": "mpg"}


def _scaled(trainer: object, split: str) -> tuple[np.ndarray, np.ndarray]:
    examples, spec = getattr(trainer.dataset, split), trainer.dataset.spec
    return examples.x * spec.scale + spec.offset, examples.y.reshape(len(examples))


def _linear_models(bench: Bench) -> Iterator[Row]:
    for recipe, file, target in (
        ("linear_regression", "data-01-test-score", 1),
        ("logistic_regression", "data-03-diabetes", 2),
        ("softmax_regression", "data-04-zoo", 2),
    ):
        trainer = fitted(recipe, {}, bench.data / "tables" / f"{file}.csv")
        (x, y), l2 = _scaled(trainer, "train"), trainer.recipe.model["l2"]
        outputs = np.asarray(trainer.model(trainer.dataset.train.x))
        if target == 1:
            ours, theirs = (
                metrics.mean_squared_error(y, p)
                for p in (outputs, linear_model.LinearRegression().fit(x, y).predict(x))
            )
        else:
            peer = linear_model.LogisticRegression(alpha=2 * l2 * len(y), tol=1e-8, max_iter=9999)
            ours, theirs = (metrics.log_loss(y, p) for p in (outputs, peer.fit(x, y).predict_proba(x)))
        yield at_most(f"`{recipe}`: training error off scikit-learn's", 100 * abs(ours / theirs - 1), target, "%")


def _beside_scikit_learn(path: Path, target: str) -> Row:
    """The peers get the zoo's encoding, and its validation rows to train on as well."""
    found = []
    for seed in range(5):
        trainer = fitted("table", {"data.target": target}, path, seed)
        x, y = map(np.concatenate, zip(_scaled(trainer, "train"), _scaled(trainer, "validation"), strict=True))
        test, outputs = _scaled(trainer, "test"), np.asarray(trainer.model(trainer.dataset.test.x))
        if trainer.dataset.outcome.classes:
            peers = (
                linear_model.LogisticRegression(max_iter=999),
                ensemble.HistGradientBoostingClassifier(random_state=0),
            )
            ours = metrics.accuracy_score(test[1], outputs.argmax(axis=1))
        else:
            peers = linear_model.Ridge(), ensemble.HistGradientBoostingRegressor(random_state=0)
            ours = metrics.r2_score(test[1], outputs)
        found.append([100 * ours, *(100 * peer.fit(x, y).score(*test) for peer in peers)])
    ours, linear, boosted = zip(*found, strict=True)
    detail = f"zoo {spread(ours, 1)}, linear {spread(linear, 1)}, boosting {spread(boosted, 1)}"
    behind = max(statistics.mean(linear), statistics.mean(boosted)) - statistics.mean(ours)
    return at_most(f"`table` on {path.stem}: points behind the better peer", behind, 1.5, "", detail)


def made_table(path: Path, rows: int) -> Path:
    """24 numbers, a category and a label that depends on them, sorted by that label. About 200 bytes a row."""
    numbers = ", ".join(f"round((hash(range, {n}) % 2000001) / 500000 - 2, 5) AS x{n}" for n in range(24))
    made = f"SELECT {numbers}, ['north', 'south', 'east'][1 + (hash(range, 99) % 3)::INT] AS area FROM range({rows})"
    rule = "x0 * x1 + sin(2 * x2) + (area = 'east')::INT + x3 / 2"
    if not path.exists():
        with path.open("wb") as file:
            for label, sign in (("no", "<="), ("yes", ">")):
                query = f"SELECT *, '{label}' AS y FROM ({made}) WHERE {rule} {sign} 0"
                duckdb.sql(query).write_csv(str(part := path.with_suffix(".part")), header=label == "no")
                with part.open("rb") as source:
                    file.writelines(iter(lambda source=source: source.read(2**24), b""))
                part.unlink()
    return path


def tables(bench: Bench) -> Iterator[Row]:
    yield from _linear_models(bench)
    for name, target in TABLES.items():
        yield _beside_scikit_learn(bench.data / "tables" / f"{name}.csv", target)


def made_photos(folder: Path, count: int, size: tuple[int, int], sources: Path) -> Path:
    """Random crops of real photos, in their classes."""
    if not folder.exists():
        photos = [(path.parent.name, Image.open(path).convert("RGB")) for path in sorted(sources.glob("*/*"))]
        for number, corners in enumerate(np.random.default_rng(0).uniform(0, 0.25, (count, 4))):
            name, photo = photos[number % len(photos)]
            (folder / name).mkdir(parents=True, exist_ok=True)
            box = tuple(np.abs([0, 0, 1, 1] - corners) * (photo.size * 2))
            photo.resize(size, Image.Resampling.NEAREST, box).save(folder / name / f"{number}.jpg", quality=90)
    return folder


_TIMED_EPOCHS = """
import sys, time, zoo, keras

class Clock(keras.callbacks.Callback):
    def on_train_end(self, logs):
        print(time.perf_counter() - began)

began = time.perf_counter()
zoo.train("mnist_mlp", data=sys.argv[1], overrides=sys.argv[2:], callbacks=[Clock()])
"""


def images(bench: Bench) -> Iterator[Row]:
    seconds, accuracies = bench.seeds("images_signs", 3, "images", "--data", bench.data / "signs")
    yield at_least("`images` on signs, seeds 0-2", accuracies, 93, "%", f"{statistics.mean(seconds):.0f} s")
    folder = made_photos(bench.work / "photos_10k", 10_000, (500, 375), bench.data / "flowers/train")
    settings = [
        "model.builder=deep_cnn",
        "model.filters=[8,16]",
        "model.hidden=[]",
        "model.conv_dropout=0",
        "model.dropout=0",
    ]
    settings += [
        "data.image_size=64",
        "data.test=0",
        "data.validation=0",
        "fit.epochs=5",
        "fit.optimizer=adam",
        "fit.learning_rate=0.001",
    ]
    arguments = ["mnist_mlp", "--data", folder, *(f"--set={each}" for each in settings)]
    turns = []
    for turn in range(3):
        plain = bench.baseline("keras_folder", folder, name=f"keras_folder-{turn}")
        epochs = bench.process(f"folder_epochs-{turn}", "-c", _TIMED_EPOCHS, folder, *settings).result
        turns.append((plain.result, epochs, plain.seconds, bench.train(f"folder-{turn}", *arguments)[0].seconds))
    theirs, ours, their_whole, whole = np.median(turns, axis=0)
    what = "5 epochs over 10,000 photos, from opening the folder, against `image_dataset_from_directory`"
    yield at_least(what, theirs / ours, 3, detail=f"{ours:.1f} s against {theirs:.1f} s")
    yield shown("The same, whole process", f"{their_whole / whole:.2f}× ({whole:.1f} s against {their_whole:.1f} s)")


def large(bench: Bench) -> Iterator[Row]:
    sets = {
        "table": [made_table(bench.work / f"rows_{rows}.csv", rows) for rows in (1_000_000, 10_000_000)],
        "images": [
            made_photos(bench.work / f"small_{n}", n, (64, 64), bench.data / "flowers/train") for n in (10_000, 100_000)
        ],
    }
    for recipe, title in (
        ("table", f"A {sets['table'][1].stat().st_size / 1e9:.1f} GB CSV file"),
        ("images", "100,000 images"),
    ):
        same_work = ["--set=fit.epochs=1", "--set=model.filters=[16,32]"] if recipe == "images" else []
        (tenth, _), (whole, _) = (
            bench.train(f"large_{path.stem}", recipe, "--data", path, *same_work, watch=True) for path in sets[recipe]
        )
        yield at_most(
            f"{title}: peak memory above importing Keras", whole.megabytes - bench.keras_megabytes, 700, " MB"
        )
        yield at_most("Its time against a tenth's", whole.seconds / tenth.seconds, 12, detail=f"{whole.seconds:.0f} s")
