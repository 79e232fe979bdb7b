"""`zoo.fit` beside stock `fit`, and the engine beside tuned PyTorch."""

import os
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from benchmarks.bench import PRECISION, Bench, Row, at_least, at_most, shown

EXAMPLES = {
    "mlp": "An MLP",
    "wide_and_deep": "A wide-and-deep net",
    "autoencoder": "An autoencoder",
    "cnn": "Keras's example convnet",
    "augmented_cnn": "A CNN with `Random*` layers",
    "text_cnn": "A text CNN on embeddings",
    "lstm": "A bidirectional LSTM",
    "frozen_backbone": "A frozen MobileNetV2 under a head",
}
BACKBONES = {
    "resnet18.a1_in1k": ("ResNet-18", 1.0),
    "resnet50.a1_in1k": ("ResNet-50", 1.0),
    "vit_small_patch16_224.augreg_in21k_ft_in1k": ("ViT-small", 1.0),
    "mobilenetv3_large_100.ra_in1k": ("MobileNetV3-large", 1.5),
    "efficientnet_b0.ra_in1k": ("EfficientNet-B0", 1.5),
}
_BATCH_SIZE = 16
# Or else PyTorch asks the system anew for the memory of each large tensor.
_KEEP_MEMORY: dict[str, Any] = {"MALLOC_MMAP_THRESHOLD_": "2000000000", "MALLOC_TRIM_THRESHOLD_": "8000000000"}


@contextmanager
def on_core(number: int) -> Iterator[None]:
    """Processes that start inside the block keep to one core."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [sorted(allowed)[number]])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def _example(bench: Bench, name: str, label: str = "") -> tuple[float, str]:
    """How many times as fast the zoo is, and both times."""
    stock, ours = (
        bench.baseline("keras_examples", bench.data, name, way, name=f"{name}-{way}{label}").result[0]
        for way in ("stock", "zoo")
    )
    return stock / ours, f"{ours:.1f} s against {stock:.1f} s"


def beside_stock_fit(bench: Bench) -> Iterator[Row]:
    gains = []
    for name, title in EXAMPLES.items():
        gain, times = _example(bench, name)
        gains.append(gain)
        yield at_least(title, gain, 0.95, detail=times)
    yield at_least("The geometric mean", statistics.geometric_mean(gains), 3)


def _backbones(bench: Bench, names: list[str], precision: str, label: str) -> Iterator[tuple[str, float, float, str]]:
    """For each: how many times as fast the zoo is, the seconds to its first step, and the rates."""
    peak = bench.baseline("matrix_rate", name=f"matrix-{label}").result[precision]
    for name in names:
        asked = "auto" if precision == "bfloat16" else precision
        ours = bench.baseline("keras_backbones", _BATCH_SIZE, asked, "zoo", 1, name, name=f"zoo-{name}-{label}")
        theirs = bench.baseline(
            "torch_backbones",
            _BATCH_SIZE,
            precision,
            "eager",
            name,
            name=f"torch-{name}-{label}",
            peer=True,
            **_KEEP_MEMORY,
        )
        (first, step, operations), (_, their_step) = ours.result[name], theirs.result[name]
        rates = (f"{_BATCH_SIZE / each:.1f} a second, {operations / each / peak:.0%}" for each in (step, their_step))
        yield name, their_step / step, first, "{}; PyTorch {}".format(*rates)


def _mnist_fast(bench: Bench, label: str, precision: str = PRECISION, turns: int = 1) -> tuple[float, str]:
    """In turns, as the median."""
    seconds = []
    for name in (f"fast-{label}-{turn}" for turn in range(turns)):
        ours = bench.train(name, "mnist_fast", f"--set=fit.precision={precision}")[0]
        theirs = bench.baseline(
            "torch_mnist_fast", bench.data, precision, name=f"torch-{name}", peer=True, **_KEEP_MEMORY
        )
        seconds.append((ours.seconds, theirs.seconds))
    our_time, their_time = map(statistics.median, zip(*seconds, strict=True))
    return their_time / our_time, f"{our_time:.1f} s against {their_time:.1f} s, which reaches {theirs.result:.2%}"


def beside_pytorch(bench: Bench) -> Iterator[Row]:
    firsts = []
    for name, gain, first, rates in _backbones(bench, list(BACKBONES), PRECISION, "two"):
        firsts.append(first)
        yield at_least(BACKBONES[name][0], gain, BACKBONES[name][1], detail=rates)
    yield at_most("To the end of the first step, at most", max(firsts), 4, " s", ", ".join(f"{s:.1f}" for s in firsts))
    gain, times = _mnist_fast(bench, "two", turns=3)
    yield at_least("`mnist_fast`, whole process", gain, 1.4, detail=times)


def on_other_machines(bench: Bench) -> Iterator[Row]:
    """One core, and no bfloat16."""
    some = ["resnet18.a1_in1k", "mobilenetv3_large_100.ra_in1k"]
    with on_core(0):
        for name in ("mlp", "lstm"):
            yield shown(
                f"One core: {EXAMPLES[name]}, against stock `fit`",
                "{:.2f}× ({})".format(*_example(bench, name, "-one")),
            )
        for name, gain, _, rates in _backbones(bench, some, PRECISION, "one"):
            yield shown(f"One core: {BACKBONES[name][0]}, against PyTorch", f"{gain:.2f}× ({rates})")
        yield shown("One core: `mnist_fast`, against PyTorch", "{:.2f}× ({})".format(*_mnist_fast(bench, "one")))
    if PRECISION == "float32":  # The part `pytorch` has measured that.
        return
    for name, gain, _, rates in _backbones(bench, some, "float32", "plain"):
        yield shown(f"float32: {BACKBONES[name][0]}, against PyTorch", f"{gain:.2f}× ({rates})")
    yield shown(
        "float32: `mnist_fast`, against PyTorch", "{:.2f}× ({})".format(*_mnist_fast(bench, "plain", "float32"))
    )


def beside_compiled_pytorch(bench: Bench) -> Iterator[Row]:
    """Compiling takes minutes on a few cores, so it is timed for one network of each kind."""
    for name in ("resnet18.a1_in1k", "mobilenetv3_large_100.ra_in1k"):
        first, step = bench.baseline(
            "torch_backbones", _BATCH_SIZE, PRECISION, "compiled", name, name=f"compiled-{name}", peer=True,
            TORCHINDUCTOR_CACHE_DIR=str(bench.work / "inductor"), **_KEEP_MEMORY,
        ).result[name]  # fmt: skip
        ours = bench.baseline("keras_backbones", _BATCH_SIZE, "auto", "zoo", 1, name, name=f"beside-compiled-{name}")
        our_first, our_step, _ = ours.result[name]
        overtakes = (
            f"ahead after {(first - our_first) / (our_step - step):,.0f} steps" if step < our_step else "never ahead"
        )
        detail = f"its first step takes {first:.0f} s, and it is {overtakes}"
        yield shown(f"{BACKBONES[name][0]}, against `torch.compile`", f"{step / our_step:.2f}× ({detail})")
