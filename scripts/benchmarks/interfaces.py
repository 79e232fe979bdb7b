"""Each public function and command beside the plain Keras way to the same result."""

import contextlib
import io
import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import zoo
from benchmarks.bench import Bench, Row, at_most, seconds_of, shown
from benchmarks.own_data import made_photos
from zoo._utils.console import verbosity
from zoo._utils.libraries import keras

SIZES = {"small": ("deep_cnn", 16, {"hidden": [32]}), "large": ("resnet18", 96, {"weights": "random"})}


def _calls(
    builder: str, side: int, options: dict[str, Any], photos: Path, home: Path
) -> dict[str, tuple[Callable[[], Any], ...]]:
    """For each function, the zoo's call and the plain one."""
    model, numbers = zoo.build(builder, (side, side, 3), 5, **options), itertools.count()
    run, paths = (
        zoo.save(model, home / "run", classes=sorted(path.name for path in photos.iterdir())).path,
        sorted(photos.glob("*/*")),
    )
    x, y = zoo.prepare(run, paths), np.arange(len(paths)) % 5

    def fresh(suffix: str = "") -> Path:
        return home / f"{next(numbers)}{suffix}"

    def opened() -> Any:
        return keras.saving.load_model(run / "model.keras")

    def with_new_head() -> None:
        (copy := keras.models.clone_model(model)).set_weights(model.get_weights())
        keras.Model(copy.input, keras.layers.Dense(3, activation="softmax")(copy.get_layer("features").output))

    def save_all(saved: Any) -> None:
        saved.save(fresh(".keras"))
        saved.save(fresh(".h5"))
        saved.export(str(fresh()))
        saved.export(str(fresh(".onnx")), "onnx")

    def export(form: str, suffix: str = "") -> None:
        (loaded := opened())(x[:1])
        loaded.export(str(fresh(suffix)), form)

    def set_trainable(trainable: bool) -> None:
        for layer in tuned.layers[:-2]:
            layer.trainable = trainable
        compiled(tuned)

    def compiled(given: Any) -> Any:
        given.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
        return given

    def fit() -> None:
        (copy := compiled(keras.models.clone_model(model))).fit(x, y, 32, 2, verbose=0, validation_split=0.1)
        save_all(copy)

    tuned = compiled(keras.models.clone_model(model))
    settings = {
        "model": {"builder": builder, **options},
        "fit.epochs": 2,
        "fit.optimizer": "adam",
        "data.test": 0,
        "data.validation": 0.1,
    }
    return {
        "load": (lambda: zoo.load(run), opened),
        "build": (lambda: zoo.build(builder, (side, side, 3), 5, **options), lambda: keras.models.clone_model(model)),
        "replace_head": (lambda: zoo.replace_head(model, 3), with_new_head),
        "prepare": (
            lambda: zoo.prepare(run, paths),
            lambda: [np.asarray(keras.utils.load_img(path, target_size=(side, side))) for path in paths],
        ),
        "Predictor": (lambda: zoo.Predictor(run).predict(x), lambda: opened().predict(x, verbose=0)),
        "evaluate": (lambda: zoo.evaluate(run, (x, y)), lambda: compiled(opened()).evaluate(x, y, verbose=0)),
        "freeze": (lambda: zoo.freeze(tuned), lambda: set_trainable(False)),
        "unfreeze": (lambda: zoo.unfreeze(tuned), lambda: set_trainable(True)),
        "export(onnx)": (lambda: zoo.export(run, "onnx", fresh(".onnx")), lambda: export("onnx", ".onnx")),
        "export(savedmodel)": (lambda: zoo.export(run, "savedmodel", fresh()), lambda: export("tf_saved_model")),
        "export(litert)": (lambda: zoo.export(run, "litert", fresh(".tflite")), lambda: export("litert", ".tflite")),
        "fit": tuple(
            lambda fit=fit: fit(compiled(keras.models.clone_model(model)), x, y, 32, 2, verbose=0)
            for fit in (zoo.fit, keras.Model.fit)
        ),
        "save": (lambda: zoo.save(model, fresh()), lambda: save_all(model)),
        "train": (lambda: zoo.train("mnist_mlp", data=(x, y), overrides=settings, out=fresh(), verbose=False), fit),
    }


def _commands(run: Path, photos: Path, home: Path) -> dict[str, list[Any]]:
    return {
        "predict": [run, photos],
        "evaluate": [run, "--data", photos],
        "embed": [run, photos, "--output", home / "a.npz"],
        "explain": [run, min(photos.iterdir()), "--output", home / "a.png"],
        "show": [run],
        "export": [run, "--format=onnx", "--output", home / "a.onnx"],
        "import": [run / "model.keras", "--out", home / "imported"],
    }


def beside_plain_keras(bench: Bench) -> Iterator[Row]:
    photos = made_photos(bench.work / "photos_200", 200, (640, 480), bench.data / "flowers/train")
    times: dict[str, list[list[float]]] = {}
    for size, (builder, side, options) in SIZES.items():
        with tempfile.TemporaryDirectory() as home, verbosity(False), contextlib.redirect_stdout(io.StringIO()):
            for name, calls in _calls(builder, side, options, photos, Path(home)).items():
                repeats = 1 if name in ("train", "fit") or name.startswith("export") else 3 if name == "save" else 7
                turns = [
                    [seconds_of(call, 1, warm=False) for call in calls] for _ in range(repeats + (size == "small"))
                ]
                times.setdefault(f"`zoo.{name}`", []).append(np.median(turns[-repeats:], axis=0).tolist())
            run = Path(home, "run")
            for name, arguments in _commands(run, photos, Path(home)).items():
                ours = bench.process(f"{size}_{name}", "-m", "zoo", name, *arguments)
                theirs = bench.baseline("keras_commands", name, run, photos, name=f"{size}_{name}_plain")
                times.setdefault(f"`zoo {name}`", []).append([ours.seconds, theirs.seconds])
    for name, pairs in times.items():
        detail = "; ".join(
            f"{size} {ours:.2g} s against {theirs:.2g} s" for size, (ours, theirs) in zip(SIZES, pairs, strict=True)
        )
        yield at_most(f"{name}, the worse of the two", max(ours / theirs for ours, theirs in pairs), 1, detail=detail)
    lacking = {
        "list": [],
        "compare": ["mnist_fast", "mnist_best"],
        "rate": ["digits"],
        "audit": ["--data", photos, "--output", "suspects.csv"],
    }
    for name, arguments in lacking.items():
        yield shown(
            f"`zoo {name}`, which Keras lacks", f"{bench.process(name, '-m', 'zoo', name, *arguments).seconds:.2g} s"
        )
