"""Published models beside timm, on the pictures of ImageNet in the data folder."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import zoo
from benchmarks.bench import Bench, Row, at_least, at_most
from zoo.formats.sessions import open_session
from zoo.models.published.catalogue import listed
from zoo.models.published.fetching import WEIGHTS, fetch

TIMED = (
    "resnet50",
    "mobilenetv3_large_100",
    "efficientnet_b0",
    "convnext_tiny.fb_in22k_ft_in1k",
    "vit_small_patch16_224",
)


def one_by_one(model: str | Path, x: np.ndarray) -> tuple[np.ndarray, float]:
    """The top classes, and the median milliseconds."""
    predictor, classes, seconds = zoo.Predictor(model), [], []
    for picture in x:
        began = time.perf_counter()
        classes.append(predictor.predict(picture).argmax())
        seconds.append(time.perf_counter() - began)
    return np.array(classes), 1000 * statistics.median(seconds)


def _listed(values: list[float], digits: int = 1) -> str:
    return ", ".join(f"{value:.{digits}f}" for value in values)


def beside_timm(bench: Bench) -> Iterator[Row]:
    files, cache = sorted((bench.data / "imagenet").iterdir()), {"ZOO_CACHE": str(bench.work / "models")}
    (half := bench.work / "calibration").mkdir(exist_ok=True)
    for file in files[::2]:
        (half / file.name).write_bytes(file.read_bytes())
    first, whole, ours, theirs, small, same, kept, sizes, raw = ([] for _ in range(9))
    for name in TIMED:
        fetch(listed(name).name, WEIGHTS, listed(name).revision)
        command = "-m", "zoo", "predict", name, files[0]
        first.append(bench.process(f"convert_{name}", *command, **cache).seconds)
        script = bench.baseline("timm_predict", name, files[0], name=f"timm_one_{name}", peer=True, HF_HUB_OFFLINE="1")
        whole.append(script.seconds / bench.quick(f"predict_{name}", *command, **cache))
        int8, any_size = bench.work / f"{name}.int8.onnx", bench.work / f"{name}.raw.onnx"
        for path, options in ((int8, {"int8": True, "data": half}), (any_size, {"raw": True})):
            path.exists() or zoo.export(name, "onnx", path, **options)
        timm, x = (
            bench.baseline("timm_predict", name, *files, name=f"timm_all_{name}", peer=True).result,
            zoo.prepare(name, files),
        )
        (classes, float_ms), (int8_classes, int8_ms) = one_by_one(name, x), one_by_one(int8, x[1::2])
        for collected, value in ((theirs, timm["milliseconds"]), (ours, float_ms), (small, int8_ms)):
            collected.append(value)
        same.append(np.sum(classes == timm["classes"]))
        kept.append(100 * np.mean(int8_classes == classes[1::2]))
        sizes.append(int8.stat().st_size / any_size.stat().st_size)
        session = open_session(any_size.read_bytes())
        answers = [session.run(None, {"input": np.asarray(Image.open(file).convert("RGB"))[None]})[0] for file in files]
        raw.append(100 * np.mean(np.vstack(answers).argmax(axis=1) == classes))
    gains, int8_gains = np.divide(theirs, ours), np.divide(theirs, small)
    yield at_least("timm's top class on 100 pictures, the worst model", min(same), 99, "")
    yield at_most("The first `zoo predict`, which converts, the worst", max(first), 10, " s", _listed(first))
    yield at_least("`zoo predict` against a timm script, the worst", min(whole), 5, detail=_listed(whole))
    yield at_least(
        "One image against timm, the worst", gains.min(), 1.4, detail=f"{_listed(ours)} ms; timm {_listed(theirs)} ms"
    )
    yield at_least("The same, geometric mean", statistics.geometric_mean(gains), 1.8)
    yield at_least(
        "int8 against timm's float32, geometric mean",
        statistics.geometric_mean(int8_gains),
        2.5,
        detail=f"{_listed(small)} ms",
    )
    yield at_most("int8's share of the size, the worst", max(sizes), 0.333, "", _listed(sizes, 2))
    yield at_least("int8 has the master's class on 50 other pictures, the worst", min(kept), 95, "%", _listed(kept, 0))
    yield at_least("A raw file has `Predictor`'s class, the worst", min(raw), 99.5, "%")
