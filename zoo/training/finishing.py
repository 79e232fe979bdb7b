"""Writing a run's files. The master comes first and the card last, and what fails between can be made again."""

from __future__ import annotations

import shutil
import time
from pathlib import Path

import numpy as np

from zoo.artifacts.checking import write_checked
from zoo.artifacts.formats import RUN_FORMATS
from zoo.artifacts.master import Master
from zoo.artifacts.opening import open_model_file
from zoo.backend import keras
from zoo.errors import ZooError
from zoo.files import sha256
from zoo.names import CARD, EVIDENCE, HISTORY, MASTER, ONNX, REPORT, WORK
from zoo.report.drawing import Drawing, PageAlone
from zoo.runs.bundles import read_bundle, write_bundle
from zoo.runs.card import Card, read_card
from zoo.runs.evidence import Evidence
from zoo.runs.folder import checked_file
from zoo.runs.history import Row, write_history


def _master(model: keras.Model, card: Card, evidence: Evidence) -> Master:
    x = evidence.samples[:8].astype(np.float32)
    return Master(model, card, list(x.reshape(len(x), -1, *card.input.shape).swapaxes(0, 1)))


def keep_model(folder: Path, model: keras.Model, card: Card, history: list[Row], evidence: Evidence) -> Master:
    """Save all that training gave. From here on, nothing that fails makes the run train again."""
    master = _master(model, card, evidence)
    write_history(folder / HISTORY, history)
    write_bundle(folder / WORK / EVIDENCE, evidence.model_dump())
    write_checked(master, RUN_FORMATS["keras"], folder / MASTER)
    card.checksums = {MASTER: sha256(folder / MASTER)}
    card.write(folder / WORK / CARD)
    return master


def kept_model(folder: Path) -> Master | None:
    """What `keep_model` saved, if it got that far."""
    if not (folder / WORK / CARD).is_file():
        return None
    card = read_card(folder / WORK / CARD)
    model = open_model_file(checked_file(folder, card, MASTER))
    return _master(model, card, Evidence(**read_bundle(folder / WORK / EVIDENCE)))


def finish(folder: Path, master: Master, drawing: Drawing | PageAlone | None) -> Card:
    """Make the files that are not there yet, and then the card. With no `drawing`, only the card."""
    began, card = time.monotonic(), master.card
    card.missing = {}
    if drawing:
        drawing.start(folder)
        for form in RUN_FORMATS.values():
            try:
                if not (folder / form.file).exists():
                    write_checked(master, form, folder / form.file)
            except (ZooError, OSError) as error:
                card.missing[form.file] = str(error).removeprefix(f"{form.file} could not be written: ")
        if failure := drawing.wait():
            card.missing[REPORT] = failure
    if (folder / ONNX).exists():
        card.checksums[ONNX] = sha256(folder / ONNX)
    card.seconds = round(card.seconds + time.monotonic() - began, 2)
    card.write(folder / CARD)
    if card.missing:
        for checkpoint in (folder / WORK).glob("checkpoint-*"):
            checkpoint.unlink()
    else:
        shutil.rmtree(folder / WORK)
    return card
