"""How fast predictions are, and how true to the master exports and redrawn digits stay."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import zoo
from benchmarks.bench import Bench, Row, at_least, at_most, seconds_of
from benchmarks.redrawing import PAPERS, STYLES, redrawn
from zoo.config.data import Data
from zoo.data.named.catalogue import MNIST
from zoo.data.request import Request
from zoo.tasks.multiclass import Multiclass

MODEL = "mnist_fast"


def test_digits() -> tuple[np.ndarray, np.ndarray]:
    source = MNIST(Request(Data(), Multiclass.read))
    return source.encode(np.arange(1)).x[-10_000:], source.targets.y[-10_000:]


def many_files(folder: Path, digits: np.ndarray, count: int) -> Path:
    if not folder.exists():
        folder.mkdir()
        for number in range(count):
            Image.fromarray(digits[number % len(digits), ..., 0]).save(folder / f"{number}.png")
    return folder


def speed(bench: Bench) -> Iterator[Row]:
    import onnxruntime

    digits, _ = test_digits()
    x, one = digits.astype("float32"), digits[:1].astype("float32")
    predictor, model = zoo.Predictor(MODEL), zoo.load(MODEL)
    session = onnxruntime.InferenceSession(predictor.folder / "model.onnx")
    ours, bare = (
        seconds_of(lambda: predictor.predict(one), 2000),
        seconds_of(lambda: session.run(None, {"input": one}), 2000),
    )
    slow = seconds_of(lambda: model.predict(one, verbose=0), 20)
    yield at_least("One image, against `model.predict`", slow / ours, 500, detail=f"{ours * 1000:.3f} ms")
    yield at_least("Against `predict_on_batch`", seconds_of(lambda: model.predict_on_batch(one), 200) / ours, 10)
    yield at_most("Its time against a bare ONNX Runtime call's", ours / bare, 2)
    ours = seconds_of(lambda: predictor.predict(x))
    theirs = [seconds_of(lambda size=size: model.predict(x, size, verbose=0), 3) for size in (32, 128, 512, 2048)]
    yield at_least("10,000 images, against `model.predict`", theirs[0] / ours, 5, detail=f"{ours * 1000:.0f} ms")
    yield at_least("Against its best batch size", min(theirs) / ours, 2)
    redrawn(digits[0, ..., 0], "all", np.random.default_rng(0)).save(bench.work / "digit.jpg")
    seconds = bench.quick("predict_one", "-m", "zoo", "predict", MODEL, "digit.jpg")
    yield at_most(
        "`zoo predict` on one photo, of `import keras`",
        100 * seconds / bench.keras_import,
        12.5,
        "%",
        f"{seconds:.2f} s",
    )
    tenth, whole = (
        bench.process(
            f"predict_{n}", "-m", "zoo", "predict", MODEL, many_files(bench.work / f"digits_{n}", digits, n), watch=True
        )
        for n in (10_000, 100_000)
    )
    detail = f"{whole.megabytes:.0f} MB, {whole.seconds:.0f} s"
    yield at_most("Memory on 100,000 files against 10,000", whole.megabytes / tenth.megabytes, 1.2, detail=detail)


def fidelity(bench: Bench) -> Iterator[Row]:
    from zoo.formats.litert import litert_format
    from zoo.formats.writers import RUN_FORMATS

    digits, y = test_digits()
    predictor, rng = zoo.Predictor(MODEL), np.random.default_rng(0)
    right = predictor.predict(digits).argmax(axis=1) == y
    lost = {}
    for number, style in enumerate(STYLES):
        rows = np.arange(number, len(y), len(STYLES))
        said = predictor.predict([redrawn(digit[..., 0], style, rng) for digit in digits[rows]]).argmax(axis=1)
        lost[style] = 100 * (right[rows].mean() - np.mean(said == y[rows]))
    detail = ", ".join(f"{style} {points:.1f}" for style, points in lost.items())
    yield at_most(
        "Points lost on the test digits, an eighth in each style", np.mean(list(lost.values())), 1.5, "", detail
    )
    for paper in PAPERS:
        said = predictor.predict([redrawn(digit[..., 0], paper, rng) for digit in digits[:1000]]).argmax(axis=1)
        yield at_least(f"Accuracy on 1,000 test digits, redrawn: {paper}", 100 * np.mean(said == y[:1000]), 95, "%")
    x = [digits.astype("float32")]
    expected, differences = np.asarray(zoo.load(MODEL)(x[0][:1000])), []
    for name, form in (RUN_FORMATS | {"litert": litert_format()}).items():
        path = bench.work / f"export_{form.file}"
        path = path if path.exists() else zoo.export(MODEL, name, path)
        differences.append(np.abs(form.run(path, [x[0][:1000]]) - expected).max())
    yield at_most("The largest difference of any float export", max(differences), 1e-4, "")
    small = bench.work / "int8.tflite"
    small = small if small.exists() else zoo.export(MODEL, "litert", small, int8=True, data="mnist")
    yield at_least("int8 is smaller than float LiteRT", path.stat().st_size / small.stat().st_size, 3)
    yield at_most(
        "Points that int8 loses", 100 * (right.mean() - np.mean(form.run(small, x).argmax(axis=1) == y)), 0.3, ""
    )
