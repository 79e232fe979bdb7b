"""`report.html`: one self-contained page."""

import base64
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2

from zoo.files import write_text
from zoo.names import CARD, EVIDENCE, RECIPE, REPORT, WORK
from zoo.runs.bundles import read_bundle
from zoo.runs.card import Card, headline, read_card
from zoo.scores import class_figures

_TEMPLATE = jinja2.Environment(
    loader=jinja2.PackageLoader("zoo.report", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
).get_template("report.html")
Evidence = dict[str, Any]


def mistakes_of(card: Card, evidence: Evidence) -> list[dict[str, Any]]:
    found = evidence.get("mistakes", {})
    columns = (found.get(key, []) for key in ("names", "y", "predicted", "confidence"))
    return [
        {"name": name, "true": card.classes[true], "predicted": card.classes[said], "confidence": confidence}
        for name, true, said, confidence in zip(*columns, strict=True)
    ]


def _class_figures(card: Card, evidence: Evidence) -> list[dict[str, Any]]:
    if not card.classes or "split" not in evidence:
        return []
    figures = class_figures(evidence["y"], evidence["predicted"], len(card.classes))
    return [{"name": name} | {key: each[k] for key, each in figures.items()} for k, name in enumerate(card.classes)]


def write_report(folder: Path, draw: Callable[[Path, Card, Evidence], list[tuple[str, bytes]]] | None) -> None:
    card, evidence = read_card(folder / WORK / CARD), read_bundle(folder / WORK / EVIDENCE)
    pictures = draw(folder, card, evidence) if draw else []
    page = _TEMPLATE.render(
        card=card,
        headline=headline,
        metrics=list(dict.fromkeys(name for scores in card.metrics.values() for name in scores)),
        pictures=[(title, f"data:image/png;base64,{base64.b64encode(png).decode()}") for title, png in pictures],
        classes=_class_figures(card, evidence),
        mistakes=mistakes_of(card, evidence),
        recipe=(folder / RECIPE).read_text(encoding="utf-8") if (folder / RECIPE).exists() else "",
    )
    write_text(folder / REPORT, page)
