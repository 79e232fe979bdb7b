"""The whole check of a GPU: that runs use it, repeat, resume and keep every file, and how quick they are there."""

import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import zoo
from benchmarks.bench import Bench, Row, at_least, shown

_RECIPES = {
    "mnist_fast": ("mnist", ()),
    "table": ("table_suite/adult/train.csv", ("--data",)),
    "finetune": ("flowers", ("--data",)),
}
_BATCH_SIZE, _STEPS = 128, 20


def _are_equal(first: Any, second: Any) -> bool:
    return all(map(np.array_equal, first.model.get_weights(), second.model.get_weights(), strict=True))


def _resumed(bench: Bench, *arguments: Any) -> Any:
    """A run that is killed at its first checkpoint, and then resumed."""
    folder = bench.work / "gpu-killed"
    command = [sys.executable, "-m", "zoo.train", *arguments, "--set", "checkpoint_seconds=0.01", "--out", folder]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(folder.rglob("checkpoint-*[0-9].npz")):
            time.sleep(0.01)
        process.kill()
    bench.process("gpu-resumed", *command[1:], "--resume")
    return zoo.Run(folder)


def _runs(bench: Bench) -> Iterator[Row]:
    for recipe, (data, option) in _RECIPES.items():
        if not (bench.data / data).exists():
            yield shown(f"`{recipe}`", f"not run: there is no {data}")
            continue
        arguments = recipe, *option, *([bench.data / data] if option else [])
        (_, first), (done, second) = (bench.train(f"gpu-{recipe}-{turn}", *arguments) for turn in range(2))
        if "gpu" not in first.card.hardware:
            raise SystemExit(f"{recipe} did not train on a GPU. Its log is in {bench.work}.")
        facts = [f"{done.seconds:.1f} s", second.card.headline, f"missing: {', '.join(first.card.missing) or 'none'}"]
        facts.append("repeats" if _are_equal(first, second) else "**does not repeat**")
        if not option:
            facts.append("resumes" if _are_equal(first, _resumed(bench, recipe)) else "**resumes to other weights**")
        yield shown(f"`{recipe}` on {first.card.hardware['gpu']}", "; ".join(facts))


def check(bench: Bench) -> Iterator[Row]:
    yield from _runs(bench)
    theirs = bench.baseline("torch_mnist_fast", bench.data, name="gpu-torch-fast", peer=True)
    yield shown("`mnist_fast`'s recipe in PyTorch", f"{theirs.seconds:.1f} s, {theirs.result:.2%}")
    for name in ("mlp", "cnn"):
        stock, ours = (
            bench.baseline("keras_examples", bench.data, name, way, name=f"gpu-{name}-{way}").result[0]
            for way in ("stock", "zoo")
        )
        yield at_least(f"`zoo.fit` on the {name}, against stock `fit`", stock / ours, 2, detail=f"{ours:.1f} s")
    steps = {
        way: bench.baseline("keras_backbones", _BATCH_SIZE, "auto", way, _STEPS, "resnet50", name=f"gpu-{way}")
        for way in ("zoo", "stock")
    }
    steps["PyTorch"] = bench.baseline("torch_backbones", _BATCH_SIZE, "bfloat16", "eager", "resnet50", peer=True)
    rates = {way: _BATCH_SIZE / done.result["resnet50"][1] for way, done in steps.items()}
    detail = ", ".join(f"{way} {rate:,.0f} a second" for way, rate in rates.items())
    yield at_least("ResNet-50 in bfloat16, against stock `fit`", rates["zoo"] / rates["stock"], 2, detail=detail)
