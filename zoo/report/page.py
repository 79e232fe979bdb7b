"""`report.html`: one self-contained page."""

import base64
from collections.abc import Callable
from pathlib import Path

import jinja2

from zoo._utils.bundles import read_bundle
from zoo._utils.files import write_text
from zoo._utils.names import CARD, EVIDENCE, RECIPE, REPORT, WORK
from zoo.runs.card import Card, read_card
from zoo.runs.evidence import Evidence
from zoo.tasks import task_of
from zoo.tasks.base import Task

_TEMPLATE = jinja2.Environment(
    loader=jinja2.PackageLoader("zoo.report", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
).get_template("report.html")


def mistakes_of(task: Task, evidence: Evidence) -> list[tuple[str, str, str, str]]:
    """Each one's name, its true and its predicted answer in words, and how wrong it is."""
    if not (found := evidence.mistakes):
        return []
    true, said = (map(task.caption, each) for each in (found.y, found.predicted))
    return list(zip(found.names, true, said, map(task.how_wrong, found.confidence), strict=True))


def write_report(folder: Path, draw: Callable[[Path, Card, Evidence], list[tuple[str, bytes]]] | None) -> None:
    card, evidence = read_card(folder / WORK / CARD), Evidence(**read_bundle(folder / WORK / EVIDENCE))
    task = task_of(card)
    pictures = draw(folder, card, evidence) if draw else []
    page = _TEMPLATE.render(
        card=card,
        metrics=list(dict.fromkeys(name for scores in card.metrics.values() for name in scores)),
        pictures=[(title, f"data:image/png;base64,{base64.b64encode(png).decode()}") for title, png in pictures],
        classes=task.table(evidence) if evidence.split else [],
        mistakes=mistakes_of(task, evidence),
        mistakes_title=task.mistakes_title,
        recipe=(folder / RECIPE).read_text(encoding="utf-8") if (folder / RECIPE).exists() else "",
    )
    write_text(folder / REPORT, page)
