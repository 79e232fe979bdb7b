"""Which pictures a run's report has. Each also stands beside the page as a PNG file."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL.Image import Image

from zoo.files import atomic
from zoo.names import HISTORY
from zoo.report import plots
from zoo.report.canvas import save_figure
from zoo.report.page import Evidence, mistakes_of
from zoo.report.sheets import as_picture, contact_sheet
from zoo.runs.card import Card
from zoo.runs.history import History, read_history
from zoo.scores import per_class, positive_index


@dataclass
class Picture:
    file: str
    title: str
    drawn: Figure | Image

    def save(self, folder: Path) -> bytes:
        with atomic(folder / self.file) as scratch:
            save_figure(self.drawn, scratch) if isinstance(self.drawn, Figure) else self.drawn.save(scratch)
            return scratch.read_bytes()


def _training_pictures(history: History, evidence: Evidence) -> Iterator[Picture]:
    if history and evidence.get("curve"):
        yield Picture("curves.png", "Learning curves", plots.learning_curves(history, evidence["curve"]))
    if members := evidence.get("member_histories"):
        histories = {name: History(rows) for name, rows in members.items()}
        yield Picture("curves.png", "The members' learning curves", plots.overlaid_curves(histories))
    for stage, test in evidence.get("range_tests", {}).items():
        yield Picture(f"range_test_{int(stage)}.png", f"Range test of stage {stage}", plots.range_test(**test))


def _result_pictures(card: Card, evidence: Evidence) -> Iterator[Picture]:
    if "split" not in evidence:
        return
    y, outputs = (evidence.get("points", {}).get(key) for key in ("y", "outputs"))
    where = f"on the {evidence['split']} set"
    if card.task == "regression":
        for index, target in enumerate(card.targets[:6]):
            figure = plots.regression_fit(y[:, index], outputs[:, index], target)
            yield Picture(f"residuals{index + 1 if index else ''}.png", f"{target} {where}", figure)
        return
    if card.task == "binary" and len(np.unique(y)) == 2:
        positive = positive_index(card)
        figure = plots.binary_curves(y == positive, per_class(outputs)[:, positive], card.threshold or 0.5)
        yield Picture("roc.png", f"Finding “{card.positive}” {where}", figure)
    if "map" in evidence:
        yield Picture("embeddings.png", "A map of the embeddings", plots.embedding_map(**evidence["map"]))
    most = f": the {plots.MOST_CLASSES_DRAWN} hardest classes" if len(card.classes) > plots.MOST_CLASSES_DRAWN else ""
    figure = plots.confusion_matrix(evidence["y"], evidence["predicted"], card.classes)
    yield Picture("confusion.png", f"Confusion matrix {where}{most}", figure)


def _input_pictures(card: Card, evidence: Evidence) -> Iterator[Picture]:
    if len(card.input.shape) != 3:
        return

    def sheet(inputs: np.ndarray, captions: list[str]) -> Image:
        return contact_sheet([as_picture(pixels, card.input.white) for pixels in inputs], captions)

    if mistakes := mistakes_of(card, evidence):
        captions = [f"true {row['true']}\nsaid {row['predicted']}\n{row['confidence']:.0%}" for row in mistakes]
        title = "The hardest pairs" if card.input.pair else "The most confident mistakes"
        yield Picture("mistakes.png", title, sheet(evidence["mistakes"]["x"], captions))
    if "sample_labels" in evidence:
        labels = [card.classes[y] if card.classes else f"{y[0]:.4g}" for y in evidence["sample_labels"]]
        yield Picture("samples.png", "Sample inputs", sheet(evidence["samples"], labels))
        if "augmented" in evidence:
            captions = [""] * len(labels) if card.input.pair else labels
            yield Picture("augmented.png", "The samples, augmented", sheet(evidence["augmented"], captions))


def draw_pictures(folder: Path, card: Card, evidence: Evidence) -> list[tuple[str, bytes]]:
    """Each one's title and its PNG file's content."""
    pictures = [
        *_training_pictures(read_history(folder / HISTORY), evidence),
        *_result_pictures(card, evidence),
        *_input_pictures(card, evidence),
    ]
    return [(picture.title, picture.save(folder)) for picture in pictures]
