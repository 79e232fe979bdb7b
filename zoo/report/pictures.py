"""Which pictures a run's report has. Each also stands beside the page as a PNG file."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL.Image import Image

from zoo._utils.files import atomic
from zoo._utils.names import HISTORY, ONNX
from zoo.data.tables.encoding import Encoding
from zoo.errors import ZooError
from zoo.formats.sessions import open_session
from zoo.report import plots
from zoo.report.canvas import save_figure
from zoo.report.page import mistakes_of
from zoo.report.sheets import as_picture, contact_sheet, under_heat
from zoo.runs.card import Card
from zoo.runs.evidence import Evidence
from zoo.runs.history import History, read_history
from zoo.surgery.layer_names import INPUTS
from zoo.tasks import task_of
from zoo.tasks.base import Task
from zoo.tasks.chances import per_class, reliability
from zoo.trust.contributions import importances

_HEAT_MAPS = 8


@dataclass
class Picture:
    file: str
    title: str
    drawn: Figure | Image

    def save(self, folder: Path) -> bytes:
        with atomic(folder / self.file) as scratch:
            save_figure(self.drawn, scratch) if isinstance(self.drawn, Figure) else self.drawn.save(
                scratch, compress_level=3
            )
            return scratch.read_bytes()


def _training_pictures(history: History, metric: str, evidence: Evidence) -> Iterator[Picture]:
    if history and evidence.curve:
        yield Picture("curves.png", "Learning curves", plots.learning_curves(history, evidence.curve, metric))
    if histories := {name: History(rows) for name, rows in evidence.member_histories.items()}:
        yield Picture("curves.png", "The members' learning curves", plots.overlaid_curves(histories, metric))
    for stage, test in evidence.range_tests.items():
        yield Picture(f"range_test_{int(stage)}.png", f"Range test of stage {stage}", plots.range_test(test))


def _residuals(card: Card, evidence: Evidence) -> Iterator[Picture]:
    assert evidence.points
    for index, target in enumerate(card.targets[:6]):
        figure = plots.regression_fit(evidence.points.y[:, index], evidence.points.outputs[:, index], target)
        yield Picture(f"residuals{index + 1 if index else ''}.png", f"{target} on the {evidence.split} set", figure)


def _roc(card: Card, evidence: Evidence) -> Iterator[Picture]:
    if evidence.points and card.positive and len(np.unique(evidence.points.y)) == 2:
        positive = card.classes.index(card.positive)
        chances = per_class(evidence.points.outputs)[:, positive]
        figure = plots.binary_curves(evidence.points.y == positive, chances, card.threshold or 0.5)
        yield Picture("roc.png", f"Finding “{card.positive}” on the {evidence.split} set", figure)


def _embeddings(card: Card, evidence: Evidence) -> Iterator[Picture]:
    if found := evidence.map:
        yield Picture("embeddings.png", "A map of the embeddings", plots.embedding_map(found.embeddings, found.labels))


def _confusion(card: Card, evidence: Evidence) -> Iterator[Picture]:
    most = f": the {plots.MOST_CLASSES_DRAWN} hardest classes" if len(card.classes) > plots.MOST_CLASSES_DRAWN else ""
    figure = plots.confusion_matrix(evidence.y, evidence.predicted, card.classes)
    yield Picture("confusion.png", f"Confusion matrix on the {evidence.split} set{most}", figure)


def _reliability(card: Card, evidence: Evidence) -> Iterator[Picture]:
    assert evidence.points
    stated, true = reliability(*task_of(card).claims(evidence.points.y, evidence.points.outputs))
    yield Picture(
        "reliability.png",
        f"Do its probabilities come true on the {evidence.split} set?",
        plots.reliability(stated, true),
    )


# What a task's `plots` can name.
_RESULTS = {
    "residuals": _residuals,
    "roc": _roc,
    "embeddings": _embeddings,
    "confusion": _confusion,
    "reliability": _reliability,
}


def _sheet(card: Card, inputs: np.ndarray, captions: list[str]) -> Image:
    return contact_sheet([as_picture(pixels, card.input.white) for pixels in inputs], captions)


def _mistake_pictures(card: Card, task: Task, evidence: Evidence) -> Iterator[Picture]:
    if evidence.mistakes and len(card.input.shape) == 3:
        captions = [f"true {true}\nsaid {said}\n{sure}" for _, true, said, sure in mistakes_of(task, evidence)]
        yield Picture("mistakes.png", task.mistakes_title, _sheet(card, evidence.mistakes.x, captions))


def _input_pictures(card: Card, task: Task, evidence: Evidence) -> Iterator[Picture]:
    if evidence.sample_labels is not None and len(card.input.shape) == 3:
        labels = list(map(task.caption, evidence.sample_labels))
        yield Picture("samples.png", "Sample inputs", _sheet(card, evidence.samples, labels))
        if evidence.augmented is not None:
            yield Picture("augmented.png", "The samples, augmented", _sheet(card, evidence.augmented, labels))


def _reasons(graph: Path, card: Card, task: Task, evidence: Evidence) -> Iterator[Picture]:
    """They come from the run's ONNX file, on one core, while the other writes the remaining files."""
    if (rows := evidence.rows) and len((encoding := Encoding(card.input.columns)).columns) > 1:
        session = open_session(graph.read_bytes(), threads=1)
        growth = importances(
            lambda x: session.run(None, {INPUTS[0]: x})[0],
            rows.x,
            encoding.slices,
            lambda outputs: float(task.losses(rows.y, outputs).mean()),
        )
        figure = plots.importances([column.name for column in encoding.columns], growth, task.loss_metric)
        yield Picture("importance.png", "The columns that the model leans on", figure)
    if (found := evidence.mistakes) and card.input.kind == "image" and not card.input.ink_box and len(found.explained):
        from zoo.trust.heat_maps import HeatMaps

        with suppress(ZooError):
            x = found.x[:_HEAT_MAPS]
            heat = HeatMaps(graph.read_bytes(), threads=1)(x, found.explained[:_HEAT_MAPS])
            pictures = under_heat(x, heat, card.input.white)
            captions = [f"said {said}" for _, _, said, _ in mistakes_of(task, evidence)][:_HEAT_MAPS]
            yield Picture(
                "heat_maps.png", "What spoke for the first of those answers", contact_sheet(pictures, captions)
            )


def draw_pictures(folder: Path, card: Card, evidence: Evidence) -> list[tuple[str, bytes]]:
    """Each one's title and its PNG file's content."""
    task = task_of(card)
    pictures = [
        *_training_pictures(read_history(folder / HISTORY), task.metrics[0], evidence),
        *(picture for name in task.plots if evidence.split for picture in _RESULTS[name](card, evidence)),
        *_mistake_pictures(card, task, evidence),
        *(_reasons(folder / ONNX, card, task, evidence) if (folder / ONNX).is_file() else ()),
        *_input_pictures(card, task, evidence),
    ]
    return [(picture.title, picture.save(folder)) for picture in pictures]
