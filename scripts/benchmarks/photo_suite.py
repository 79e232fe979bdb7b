"""`finetune` and `finetune_small` on five sets of photos, beside two PyTorch scripts."""

import csv
import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import zoo
from benchmarks.bench import PRECISION, Bench, Done, Row, at_least, at_most, seconds_of, shown
from benchmarks.own_data import made_photos
from zoo.data.images.finding import image_files
from zoo.formats.litert import litert_format
from zoo.formats.writers import RUN_FORMATS
from zoo.models.choosing import BEST_FROZEN
from zoo.tasks.chances import calibration_error

SUITE = {
    Path(folder).name: folder for folder in ("signs", "flowers", "photos/aerial", "photos/grocery", "photos/steel")
}


_SAVING = """
import sys, time, zoo
model, began = zoo.load(sys.argv[1]), time.perf_counter()
zoo.save(model, "saved_vit")
print(time.perf_counter() - began)
"""


def _own_cache(bench: Bench, name: str) -> dict[str, str]:
    """It is empty for a set's first run, which is the one that is timed."""
    return {"ZOO_CACHE": str(bench.work / f"cache_{name}")}


def finetuned(bench: Bench, name: str, seed: int = 0) -> tuple[Done, Any]:
    data = bench.data / SUITE[name]
    return bench.train(f"finetune_{name}-{seed}", "finetune", "--data", data, "--seed", seed, **_own_cache(bench, name))


def _accuracy(run: Any) -> float:
    return 100 * run.metrics["test"]["accuracy"]


def peer(bench: Bench, script: str, name: str) -> Done:
    return bench.baseline(script, bench.data / SUITE[name], PRECISION, name=f"{script}_{name}", peer=True)


def _again(bench: Bench) -> float:
    first, folder = finetuned(bench, "grocery")[0], bench.work / "more_grocery"
    shutil.copytree(bench.data / SUITE["grocery"], folder, dirs_exist_ok=True)
    for split in ("train", "test"):
        _copied(_photos(bench.data / "flowers" / split / "roses")[0][:10], ["Roses"] * 10, folder / split)
    done = bench.train("grocery_again", "finetune", "--data", folder, **_own_cache(bench, "grocery"))[0]
    return done.seconds / first.seconds


def beside_pytorch(bench: Bench) -> Iterator[Row]:
    by_set, seconds = [], []
    for name in SUITE:
        runs = [finetuned(bench, name, seed) for seed in range(3)]
        peers = [peer(bench, script, name) for script in ("dinov2_ridge", "timm_finetune")]
        by_set.append([_accuracy(run) for _, run in runs])
        seconds.append([runs[0][0].seconds, *(each.seconds for each in peers)])
        detail = "{:.0f} s; DINOv2 {:.1%} in {:.0f} s; timm {:.1%} in {:.0f} s".format(
            runs[0][0].seconds, *(value for each in peers for value in (each.result, each.seconds))
        )
        yield at_least(
            f"{name}, seeds 0-2", by_set[-1], round(100 * max(each.result for each in peers) - 1.5, 1), "%", detail
        )
    yield at_least("The mean of the five", np.mean(by_set, axis=0).tolist(), 91.5, "%")
    ours, frozen, trained = np.array(seconds).T
    yield at_least("Speed over the five, against the DINOv2 script", frozen.sum() / ours.sum(), 1.5)
    yield at_least("The same, on the worst set", (frozen / ours).min(), 1)
    yield at_least("Against the timm script", trained.sum() / ours.sum(), 2)
    yield at_most("Grocery again with one more class, as a share of the first run's time", _again(bench), 0.33, "")
    saving = bench.process("save_vit", "-c", _SAVING, BEST_FROZEN).result
    yield at_most("Writing and checking ViT-small's four files", saving, 3, " s")


def small_run(bench: Bench, name: str) -> tuple[Done, Any]:
    return bench.train(f"small_{name}", "finetune_small", "--data", bench.data / SUITE[name])


def _lost_as_int8(bench: Bench, name: str, format: str) -> float:
    run, data = small_run(bench, name)[1], bench.data / SUITE[name]
    reader = litert_format() if format == "litert" else RUN_FORMATS[format]
    if not (path := bench.work / f"small_{name}_{reader.file}").exists():
        zoo.export(run.path, format, path, int8=True, data=data / "train")
    files, labels = _photos(data / "test")
    outputs = reader.run(path, [zoo.prepare(run.path, files).astype(np.float32)])
    return _accuracy(run) - 100 * float(np.mean(np.array(run.card.classes)[outputs.argmax(axis=1)] == labels))


def small(bench: Bench) -> Iterator[Row]:
    runs = {name: small_run(bench, name) for name in SUITE}
    detail = ", ".join(f"{name} {_accuracy(run):.1f}" for name, (_, run) in runs.items())
    yield at_least(
        "The mean of the five, seed 0", statistics.mean(_accuracy(run) for _, run in runs.values()), 88, "%", detail
    )
    ratio = sum(done.seconds for done, _ in runs.values()) / sum(finetuned(bench, name)[0].seconds for name in SUITE)
    yield at_most("Time, against `finetune`'s", ratio, 3)
    run = runs["grocery"][1]
    predictor, x = zoo.Predictor(run.path), np.zeros((1, *run.card.input.shape), np.uint8)
    yield at_most("The ONNX file, for 81 classes", (run.path / "model.onnx").stat().st_size / 1e6, 10, " MB")
    yield at_most("One picture", 1000 * seconds_of(lambda: predictor.predict(x), 100), 4, " ms")
    for title in ("ONNX", "LiteRT"):
        losses = [_lost_as_int8(bench, name, title.lower()) for name in SUITE]
        yield at_most(
            f"Points lost as int8 {title}, at most", max(losses), 1, "", f"mean {statistics.mean(losses):.2f}"
        )


def _copied(files: list[Path], labels: list[str], folder: Path) -> Path:
    for number, (file, label) in enumerate(zip(files, labels, strict=True)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / label / f"{number}{file.suffix}")
    return folder


def _photos(folder: Path) -> tuple[list[Path], list[str]]:
    files = list(map(Path, image_files(folder)))
    return files, [file.parent.name for file in files]


def _one_shot(embeddings: np.ndarray, labels: np.ndarray) -> float:
    """The mean accuracy over thirty draws of one example a class."""
    rng, rows, found = np.random.default_rng(0), embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True), []
    for _ in range(30):
        known = np.array([rng.choice(np.flatnonzero(labels == label)) for label in np.unique(labels)])
        is_right = labels[known][(rows @ rows[known].T).argmax(axis=1)] == labels
        found.append(np.delete(is_right, known).mean())
    return 100 * statistics.mean(found)


def other_tasks(bench: Bench) -> Iterator[Row]:
    tags = ["--data", bench.data / "coffee/labels.csv", "--target", "miner,rust,phoma,cercospora"]
    runs = [
        bench.train(f"coffee-{n}", "finetune", *tags, "--seed", n, **_own_cache(bench, "coffee"))[1] for n in range(3)
    ]
    scores = [run.metrics["test"]["mean_average_precision"] for run in runs]
    yield at_least("The coffee tags, seeds 0-2: mean average precision", scores, 0.88, "")
    files, labels = map(np.array, _photos(bench.data / SUITE["grocery"] / "train"))
    is_seen = np.isin(labels, np.random.default_rng(0).permutation(np.unique(labels))[:40])
    seen = _copied(files[is_seen].tolist(), labels[is_seen].tolist(), bench.work / "half_of_grocery")
    models = bench.train("pairs_grocery", "pairs", "--data", seen)[1].path, BEST_FROZEN
    ours, frozen = (_one_shot(zoo.Predictor(each).embed(files[~is_seen].tolist()), labels[~is_seen]) for each in models)
    what = "`pairs` on half of grocery's classes: points over its frozen backbone, one-shot on the others"
    yield at_least(what, ours - frozen, 3, "", f"{ours:.1f}% against {frozen:.1f}%")


def derived(bench: Bench) -> Iterator[Row]:
    """Sets that nothing was tuned on, from the training folders of two others. A third of each is its test set."""
    changes = {
        "32 pixels": lambda picture: picture.resize((32, 32)),
        "grey and three times as wide": lambda picture: picture.convert("L").resize((300, 100)),
    }
    for (title, change), name in zip(changes.items(), ("flowers", "aerial"), strict=True):
        files, labels = _photos(bench.data / SUITE[name] / "train")
        for number, (file, label) in enumerate(zip(files, labels, strict=True)):
            if labels.index(label) % 4 or number % 3 == 0:  # Some classes keep only a third.
                (folder := bench.work / f"derived_{name}" / label).mkdir(parents=True, exist_ok=True)
                change(Image.open(file).convert("RGB")).save(folder / f"{number}.png")
        run = bench.train(f"run_derived_{name}", "finetune", "--data", folder.parent, "--set=data.test=0.33")[1]
        yield shown(f"{name}, unbalanced, {title}", f"{_accuracy(run):.1f}%")


def many(bench: Bench) -> Iterator[Row]:
    folder = made_photos(bench.work / "photos_10k", 10_000, (500, 375), bench.data / "flowers/train")
    done, first = (
        bench.train("finetune_10k", "finetune", "--data", folder, watch=True)[0],
        finetuned(bench, "grocery")[0],
    )
    yield at_most("10,000 photos: peak memory", done.megabytes, 2000, " MB")
    yield at_most("Time for each, against grocery's 1,458", done.seconds / 10_000 / (first.seconds / 1458), 1)


def flips_found(bench: Bench, name: str) -> float:
    (files, labels), rng = _photos(bench.data / SUITE[name] / "train"), np.random.default_rng(0)
    flipped = rng.choice(len(files), round(0.05 * len(files)), replace=False)
    for place in flipped:
        labels[place] = rng.choice(sorted(set(labels) - {labels[place]}))
    folder, output = _copied(files, labels, bench.work / f"flipped_{name}"), bench.work / f"audit_{name}.csv"
    bench.process(
        f"audit_{name}", "-m", "zoo", "audit", "--data", folder, "--output", output, **_own_cache(bench, name)
    )
    with output.open() as file:
        suspects = [int(Path(row["input"]).stem) for row in csv.DictReader(file)][: 2 * len(flipped)]
    return 100 * float(np.isin(flipped, suspects).mean())


def _pasted(bench: Bench) -> tuple[Path, list[tuple[Path, int, int]]]:
    """A sunflower or a hand on an aerial photo. Then the test pictures, each with its object's corner."""
    rng, grounds, tests = np.random.default_rng(0), _photos(bench.data / SUITE["aerial"] / "train")[0], []
    for kind, source in (("flower", "flowers/train/sunflowers"), ("hand", "signs/train/5")):
        for number, file in enumerate(_photos(bench.data / source)[0] * 2):
            picture, (left, top) = (
                Image.open(rng.choice(grounds)).convert("RGB").resize((224, 224)),
                rng.integers(0, 145, 2),
            )
            picture.paste(Image.open(file).resize((80, 80)), (left, top))
            (folder := bench.work / "pasted" / ("test" if number % 3 == 0 else "train") / kind).mkdir(
                parents=True, exist_ok=True
            )
            picture.save(folder / f"{number}.png")
            tests += [(folder / f"{number}.png", left, top)] * (number % 3 == 0)
    return bench.work / "pasted", tests


def heat_maps(bench: Bench) -> Iterator[Row]:
    folder, tests = _pasted(bench)
    for title, source in (("ViT-small", BEST_FROZEN), ("ResNet-18", "resnet18")):
        settings = f"--set=model.source={source}", "--set=plan=frozen_is_enough"
        run = bench.train(f"pasted_{title}", "finetune", "--data", folder, *settings)[1]
        predictor, x = zoo.Predictor(run.path), zoo.prepare(run.path, [file for file, _, _ in tests])
        peaks = [np.unravel_index(heat.argmax(), heat.shape) for heat in predictor.explain(x)]
        hits = [
            0 <= column - left < 80 and 0 <= row - top < 80
            for (row, column), (_, left, top) in zip(peaks, tests, strict=True)
        ]
        yield at_least(f"{title}: heat maps that peak on the pasted object", 100 * float(np.mean(hits)), 90, "%")
        mapping, predicting = (
            seconds_of(lambda call=call, x=x: call(x[:1])) for call in (predictor.explain, predictor.predict)
        )
        yield at_most("Their time, against a prediction's", mapping / predicting, 5)


def _trust_costs(bench: Bench) -> Iterator[Row]:
    """A solved head has no uncalibrated form, so only a backbone that is trained can be compared with one."""
    data, cache = bench.data / SUITE["signs"], _own_cache(bench, "signs")
    plain = bench.train("uncalibrated_signs", "finetune", "--data", data, "--set=calibrate=false", **cache)[1]
    ours, theirs = (run.metrics["test"]["log_loss"] for run in (finetuned(bench, "signs")[1], plain))
    yield at_most("signs: log loss, against that with no calibration", ours / theirs, 1)
    data = "--data", bench.data / SUITE["flowers"] / "train"
    audit = bench.process("audit_timed", "-m", "zoo", "audit", *data, "--output", "audit_timed.csv").seconds
    training = bench.train("audit_peer", "finetune", *data)[0].seconds
    yield at_most("`zoo audit`'s time on flowers, against `finetune`'s", audit / training, 1, detail=f"{audit:.0f} s")


def trust(bench: Bench) -> Iterator[Row]:
    errors, strangers = {}, {}
    for name, folder in SUITE.items():
        predictor, (files, labels) = (
            zoo.Predictor(finetuned(bench, name)[1].path),
            _photos(bench.data / folder / "test"),
        )
        answers = [predictor.answers(batch) for batch in predictor.batches(files)]
        y = np.array([predictor.classes.index(label) for label in labels])
        errors[name] = calibration_error(*predictor.task.claims(y, np.concatenate([each.outputs for each in answers])))
        own = 100 * statistics.mean(bool(cause) for each in answers for cause in each.causes)
        yield at_most(f"{name}: its own test photos marked as unfamiliar", own, 8 if name == "grocery" else 5, "%")
        strangers[name] = 100 * float(predictor.unfamiliar(bench.data / "imagenet").mean())
    found = {name: flips_found(bench, name) for name in SUITE}
    for judge, what, values, target, unit in (
        (at_least, "ImageNet photos marked", strangers, 85, "%"),
        (at_most, "Calibration error", errors, 0.04, ""),
        (at_least, "`zoo audit`: flipped labels among twice as many suspects", found, 90, "%"),
    ):
        yield judge(
            what, statistics.mean(values.values()), target, unit, ", ".join(f"{each:.3g}" for each in values.values())
        )

    yield from _trust_costs(bench)
