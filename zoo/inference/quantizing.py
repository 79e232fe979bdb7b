"""An int8 export: the quickest form that stays true to the master on real inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from zoo._utils.console import say
from zoo.config.loading import recorded_data
from zoo.data.examples import TEST
from zoo.data.named.catalogue import NAMED
from zoo.errors import ZooError
from zoo.formats.checking import write_checked
from zoo.formats.litert import litert_format
from zoo.formats.master import Inputs, Master
from zoo.formats.onnx_files.writing import Change, write_onnx
from zoo.formats.rounding import round_convolutions
from zoo.formats.writers import RUN_FORMATS, Format
from zoo.inference.evaluating import read_for
from zoo.inference.finding import Found
from zoo.inference.preparing import batches
from zoo.surgery.graph import leaf_layers
from zoo.tasks.base import Task

_MOST_INPUTS, _MOST_TO_CALIBRATE = 300, 50
LEAST_AGREEMENT = 0.95
_SMALL_ERROR = 0.035
"""Of the outputs' own spread. Unlike the agreement, this is measured well by a few inputs."""


def real_inputs(found: Found, data: Any) -> np.ndarray:
    """Inputs from all over the data, but not from its test split. They need no labels."""
    settings, rng = recorded_data(found.path), np.random.default_rng(0)
    if data is None and settings.source not in NAMED:
        raise ZooError("int8 measures its ranges on real inputs. Give some with --data.")
    if isinstance(data, str | Path) and data not in NAMED:
        from zoo.data.images.finding import image_files

        files = list(image_files(Path(data))) if Path(data).is_dir() else [data] if str(data).endswith(".npy") else []
        if files:
            chosen = [files[index] for index in rng.permutation(len(files))[:_MOST_INPUTS]]
            blocks = [batch.x for batch in batches(chosen, found.card.input, lambda error: say(f"Left out: {error}"))]
            if not blocks:
                raise ZooError(f"{data} has no input that can be read.")
            return rng.permutation(np.concatenate(blocks))[:_MOST_INPUTS]
    source = read_for(found.card, settings.source if data is None else data, settings)
    rows = np.arange(len(source)) if source.parts is None else np.flatnonzero(source.parts != TEST)
    some = rng.permutation(rows)[:_MOST_INPUTS]
    return source.examples(source.encode(rows), some, source.targets.y).inputs[0]


def _onnx_forms(master: Master, calibration: Inputs, afterwards: Sequence[Change]) -> Iterator[tuple[str, Format]]:
    from zoo.formats.onnx_files.int8 import int8_changes

    kinds = {type(layer).__name__ for layer in leaf_layers(master.model)}
    # Depthwise networks gain next to no speed from int8 convolutions, and double their error.
    is_plain_cnn = "Conv2D" in kinds and not kinds & {"LayerNormalization", "DepthwiseConv2D"}
    for words, change in int8_changes(calibration, is_plain_cnn):
        yield words, replace(RUN_FORMATS["onnx"], write=partial(write_onnx, changes=[change, *afterwards]))


def _litert_forms(calibration: Inputs) -> Iterator[tuple[str, Format]]:
    yield "nothing", litert_format(int8=True, calibration=calibration)
    yield "the values between the layers", litert_format(int8=True)


def write_int8(master: Master, task: Task, format: str, path: Path, afterwards: Sequence[Change] = ()) -> None:
    """The ranges come from some of the master's sample, and each form is judged on the rest. It changes the model."""
    count = min(len(master.sample[0]) // 3, _MOST_TO_CALIBRATE)
    calibration, judge = (
        [x[: count or 1] for x in master.sample],
        replace(master, sample=[x[count:] for x in master.sample]),
    )
    judge.expected  # noqa: B018 (it is kept, and must be from before the rounding)
    round_convolutions(master.model, calibration, for_litert=format == "litert")
    forms = list(_onnx_forms(master, calibration, afterwards) if format == "onnx" else _litert_forms(calibration))
    for number, (words, form) in enumerate(forms, 1):

        def require(
            found: np.ndarray, expected: np.ndarray, words: str = words, is_last: bool = number == len(forms)
        ) -> None:
            agreement = task.agreement(found, expected)
            is_near = np.abs(found - expected).sum() <= _SMALL_ERROR * np.abs(expected - expected.mean(axis=0)).sum()
            say(f"With {words} in float, int8 agrees with the master on {agreement:.1%} of {len(found)} other inputs.")
            if is_last and agreement < LEAST_AGREEMENT:
                raise ZooError(
                    f"as int8 it agrees with the master on only {agreement:.1%} of the inputs. Close calls "
                    "tip easily, so give pictures of the classes that it knows, or export it as float."
                )
            if not is_last and not (agreement >= LEAST_AGREEMENT and is_near):
                raise ZooError("it is too coarse.")

        try:
            write_checked(judge, form, path, require, new=True)
            return
        except ZooError:
            if number == len(forms):
                raise
