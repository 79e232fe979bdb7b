"""Kill real training processes with SIGKILL at random moments, and check that they resume to the same weights.

A run is killed up to five times before it is left to finish, so later kills also hit resuming, saving and
exporting. Each moment is counted from when the process has its data, since little can be lost before that.
"""

import argparse
import hashlib
import os
import random
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
from PIL import Image

SMALL = ["model.builder=mlp", "model.dropout=0.1", "fit.augment=false"]
KINDS = {
    "plain": ["digits", "model.filters=[8]", "model.dropout=0.1", "fit.epochs=40", "fit.shards=2"],
    "staged": [
        "digits",
        *SMALL,
        "stages=[{epochs=100, prune=true}, {epochs=60, freeze=1, early_stopping={patience=30}}]",
    ],
    "ensemble": ["digits", "model.builder=ensemble", "model.members=2", "model.member=mlp", "fit.epochs=30"],
    "pair": ["mnist_siamese", "data.source=digits", "model.tower=mlp", "fit.epochs=60"],
    "streamed": ["table", "data.source=rows.csv", "fit.epochs=3", "fit.batch_size=64"],
    "table": ["table", "data.source=few_rows.csv"],
    "finetune": ["finetune", "data.source=photos"],
}
# The streamed kind has its limits lowered, so that a small file is read from disk in many windows.
PROGRAM = """
import zoo.cli, zoo.data.disk, zoo.engine.batches
zoo.data.disk.LOAD_WHOLE_BYTES, zoo.engine.batches.WINDOW_BYTES = 0, 2**17
zoo.cli.main()
"""


def start(kind: str, folder: Path) -> tuple[subprocess.Popen[str], float]:
    """A training process, and the time at which it had its data or found a trained model to finish."""
    recipe, *settings = KINDS[kind]
    arguments = ["train", recipe, *(f"--set={each}" for each in [*settings, "checkpoint_seconds=0.1"]), "--workers=1"]
    finishing = (folder / ".unfinished/card.json").exists()
    process = subprocess.Popen(
        [sys.executable, "-c", PROGRAM, *arguments, "--out", folder.name, "--resume"],
        cwd=folder.parent,
        env=os.environ | {"ZOO_CACHE": str(folder.parent / "cache")},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    assert process.stderr
    next((line for line in ([] if finishing else process.stderr) if line.startswith("Model:")), None)
    return process, time.monotonic()


def outcome(folder: Path) -> str:
    """A hash of the weights, the history and the names of the files."""
    digest = hashlib.sha256((folder / "history.csv").read_bytes() + repr(sorted(os.listdir(folder))).encode())  # noqa: PTH208
    with zipfile.ZipFile(folder / "model.keras") as archive, h5py.File(archive.open("model.weights.h5")) as weights:
        weights.visititems(
            lambda _, item: digest.update(item[()].tobytes()) if isinstance(item, h5py.Dataset) else None
        )
    return digest.hexdigest()


def finish(kind: str, folder: Path) -> float:
    process, began = start(kind, folder)
    said = process.communicate()[1]
    if process.returncode:
        raise SystemExit(f"{folder.name} failed: {said}")
    return time.monotonic() - began


def phase(folder: Path) -> str:
    if (folder / ".unfinished/card.json").exists() or (folder / "history.csv").exists():
        return "saving or exporting"
    return "after a checkpoint" if any(folder.rglob("checkpoint-*")) else "before a checkpoint"


def try_kind(kind: str, kills: int, home: Path, seed: int) -> Counter[str]:
    rng, tally = random.Random(f"{seed} {kind}"), Counter[str]()
    seconds = finish(kind, home / kind)
    while (done := tally["same"] + tally["different"]) < kills:
        folder, hits = home / f"{kind}-{rng.getrandbits(32)}", 0
        while hits < min(5, kills - done) and not (folder / "card.json").exists():
            process, _ = start(kind, folder)
            try:
                process.communicate(timeout=rng.uniform(0, seconds * 0.75))
            except subprocess.TimeoutExpired:
                process.kill()
                process.communicate()
                hits += 1
                tally[phase(folder)] += 1
        finish(kind, folder)
        tally["same" if outcome(folder) == outcome(home / kind) else "different"] += hits
    print(f"{kind}: {dict(tally)}", flush=True)
    return tally


def paint(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for number in range(36):
        (home := folder / "abc"[number % 3]).mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(0, 100, (8, 8, 3)) + 150 * np.eye(3)[number % 3]
        Image.fromarray(pixels.astype("uint8")).resize((96, 96)).save(home / f"{number}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--kinds", nargs="+", choices=list(KINDS), default=list(KINDS))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, ThreadPoolExecutor(arguments.workers) as pool:
        x = np.random.default_rng(0).normal(size=(60_000, 4))
        np.savetxt(Path(home, "rows.csv"), np.c_[x, x[:, 0] * x[:, 1] > 0], "%.3f", ",")
        np.savetxt(Path(home, "few_rows.csv"), np.c_[x, x[:, 0] * x[:, 1]][:800], "%.3f", ",")
        paint(Path(home, "photos"))
        each = -(-arguments.kills // len(arguments.kinds))
        total = sum(
            pool.map(lambda kind: try_kind(kind, each, Path(home), arguments.seed), arguments.kinds), Counter[str]()
        )
    print(f"{total['same']} of {total['same'] + total['different']} kills resumed to the same weights and history.")
    sys.exit(1 if total["different"] else 0)


if __name__ == "__main__":
    main()
