"""Writing a run's files. The master comes first and the card last, and what fails between can be made again."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from zoo._utils.bundles import read_bundle, write_bundle
from zoo._utils.files import sha256
from zoo._utils.libraries import keras
from zoo._utils.names import CARD, CHECKPOINTS, EVIDENCE, HISTORY, MASTER, REPORT, WORK
from zoo.errors import ZooError
from zoo.formats.checking import write_checked
from zoo.formats.master import Master
from zoo.formats.opening import open_model_file
from zoo.formats.writers import RUN_FORMATS, Format
from zoo.report.drawing import Drawing, PageAlone
from zoo.runs.card import Card, read_card
from zoo.runs.claiming import remove_work
from zoo.runs.evidence import Evidence
from zoo.runs.folder import checked_file
from zoo.runs.history import Row, write_history

_LARGE_MODEL = 5_000_000


@dataclass(frozen=True)
class Kept:
    model: keras.Model
    card: Card
    evidence: Evidence

    @cached_property
    def master(self) -> Master:
        x = self.evidence.samples[: 2 if self.card.parameters > _LARGE_MODEL else 8].astype(np.float32)
        sample = list(x.reshape(len(x), -1, *self.card.input.shape).swapaxes(0, 1))
        return Master(self.model, sample, self.card.for_exports)


def keep_model(folder: Path, kept: Kept, history: list[Row]) -> None:
    """Save all that training gave. From here on, nothing that fails makes the run train again."""
    write_history(folder / HISTORY, history)
    write_bundle(folder / WORK / EVIDENCE, kept.evidence.model_dump())
    write_checked(kept.master, RUN_FORMATS["keras"], folder / MASTER)
    kept.card.checksums[MASTER] = sha256(folder / MASTER)
    kept.card.write(folder / WORK / CARD)


def kept_model(folder: Path) -> Kept | None:
    """What `keep_model` saved, if it got that far."""
    if not (folder / WORK / CARD).is_file():
        return None
    card = read_card(folder / WORK / CARD)
    model = open_model_file(checked_file(folder, card, MASTER))
    return Kept(model, card, Evidence(**read_bundle(folder / WORK / EVIDENCE)))


def _write(kept: Kept, form: Format, folder: Path) -> None:
    try:
        if not (folder / form.file).exists() and form.file not in kept.card.missing:
            write_checked(kept.master, form, folder / form.file)
    except (ZooError, OSError) as error:
        kept.card.missing[form.file] = str(error).removeprefix(f"{form.file} could not be written: ")


def finish(folder: Path, kept: Kept, drawing: Drawing | PageAlone | None) -> Card:
    """Make the files that are not there yet, and then the card. With no `drawing`, only the card."""
    began, card = time.monotonic(), kept.card
    card.missing = {}
    if drawing:
        _write(kept, RUN_FORMATS["onnx"], folder)  # The report runs it.
        drawing.start(folder)
        for form in RUN_FORMATS.values():
            _write(kept, form, folder)
        if failure := drawing.wait():
            card.missing[REPORT] = failure
    for form in RUN_FORMATS.values():
        if form.file != MASTER and (folder / form.file).exists():
            card.checksums[form.file] = sha256(folder / form.file)
    card.seconds = round(card.seconds + time.monotonic() - began, 2)
    card.write(folder / CARD)
    if card.missing:
        for checkpoint in (folder / WORK).glob(CHECKPOINTS):
            checkpoint.unlink()
    else:
        remove_work(folder)
    return card
