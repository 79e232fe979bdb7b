"""Train the shipped models, and publish them into the package.

    python scripts/publish.py [NAME...]

Each is trained with seed 0 into WORK/NAME, unless a finished run is there already. Sources come before the
models that start from them. The table in README.md is written last.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
from benchmarks.bench import seconds_of
from pages import markdown_table, replace_section

import zoo
from zoo._utils.files import atomic, write_text
from zoo._utils.names import CARD, MASTER, ONNX, RECIPE
from zoo.config.loading import load_recipe
from zoo.runs.folder import pretrained, pretrained_folder
from zoo.tasks import task_of
from zoo.training.reading import dataset_for, source_for
from zoo.trust.knowledge import Knowledge, shared_file
from zoo.trust.pictures import by_strokes

NAMES = (
    "mnist_mlp", "mnist_small_cnn", "mnist_deep_cnn", "mnist_fast", "mnist_best", "mnist_best_ensemble", "mnist_low",
    "mnist_low_cnn", "mnist_pairs", "mnist_siamese", "fashion_best", "omniglot_siamese",
)  # fmt: skip


def publish(name: str, work: Path) -> None:
    run = zoo.train(name, out=work / name, resume=True)
    if run.card.missing:
        raise SystemExit(f"{name} lacks {run.card.missing}")
    card = run.card
    shutil.rmtree(pretrained_folder() / name, ignore_errors=True)
    with atomic(pretrained_folder() / name) as folder:
        folder.mkdir()
        for file in (RECIPE, MASTER, ONNX):
            shutil.copyfile(run.path / file, folder / file)
        card.checksums = {file: card.checksums[file] for file in (MASTER, ONNX)}
        card.write(folder / CARD)


def record_latency(name: str) -> None:
    """Of every shipped model in one go, so that the times can be compared. No other key of the card is touched."""
    predictor, path = zoo.Predictor(name), pretrained_folder() / name / CARD
    one = [np.full((1, *predictor.card.input.shape), 9, np.float32)] * len(task_of(predictor.card).inputs)
    latency = round(1000 * seconds_of(lambda: predictor.predict(*one), 500), 3)
    write_text(
        path, json.dumps(json.loads(path.read_text()) | {"latency_ms": latency}, indent=2, ensure_ascii=False) + "\n"
    )


def write_known_digits() -> None:
    """What the shipped digit models tell unfamiliar inputs by."""
    recipe = load_recipe("mnist_fast")
    train = dataset_for(recipe, source_for(recipe)).train
    Knowledge(pictures=by_strokes(train.thinned(20_000).x)).write(shared_file("mnist"))


def table() -> str:
    runs = [zoo.Run(name) for name in NAMES if name in pretrained()]
    rows = [
        (
            f"`{run.card.name}`",
            f"{run.metrics['test']['accuracy']:.2%}" + " of pairs" * (run.card.task == "pairs"),
            f"{run.card.parameters:,}",
            f"{(run.path / MASTER).stat().st_size / 1e6:.2f}",
            f"{run.card.latency_ms:.3f}",
        )
        for run in runs
    ]
    return markdown_table(["name", "test accuracy", "parameters", "MB", "ms an input"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--work", type=Path, default=Path("runs/publish"))
    arguments = parser.parse_args()
    for chosen in arguments.names or NAMES:
        publish(chosen, arguments.work)
    for shipped in NAMES:
        record_latency(shipped)
    write_known_digits()
    replace_section("README.md", "pretrained", table())
