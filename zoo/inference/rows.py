"""Predictions as rows of CSV or JSON."""

import csv
import json
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from zoo.runs.card import Card
from zoo.scores import decide, per_class
from zoo.spreadsheets import as_text

Columns = dict[str, Any]


def _rounded(values: np.ndarray) -> list[float]:
    return values.astype(np.float64).round(6).tolist()


def prediction_columns(outputs: np.ndarray, card: Card, top: int = 1, probabilities: bool = False) -> Columns:
    if not card.classes:
        names = ["prediction"] if outputs.shape[1] == 1 else [f"prediction_{target}" for target in card.targets]
        return {
            name: [float(f"{value:.7g}") for value in column.tolist()]
            for name, column in zip(names, outputs.T, strict=True)
        }
    chances, rows = per_class(outputs), np.arange(len(outputs))
    ranked = decide(outputs, card)[:, None]
    if top > 1:
        ranked = np.argsort(-(chances + 2 * (np.arange(chances.shape[1]) == ranked)), axis=1, kind="stable")[:, :top]
    columns: Columns = {}
    for place, choices in enumerate(ranked.T, 1):
        suffix = f"_{place}" if place > 1 else ""
        columns[f"prediction{suffix}"] = [card.classes[index] for index in choices.tolist()]
        columns[f"confidence{suffix}"] = _rounded(chances[rows, choices])
    if probabilities:
        columns |= {
            f"probability_{name}": _rounded(column) for name, column in zip(card.classes, chances.T, strict=True)
        }
    return columns


def write_rows(file: IO[str], blocks: Iterable[Columns], as_json: bool) -> None:
    """Write each block of columns as it comes."""
    writer = csv.writer(file, lineterminator="\n")
    for number, columns in enumerate(blocks):
        rows: Iterator[Any]
        if as_json:
            rows = zip(*columns.values(), strict=True)
            file.writelines(json.dumps(dict(zip(columns, row, strict=True)), ensure_ascii=False) + "\n" for row in rows)
        else:
            if number == 0:
                writer.writerow(columns)
            safe = (map(as_text, cells) if isinstance(cells[0], str) else cells for cells in columns.values())
            writer.writerows(zip(*safe, strict=True))
        file.flush()
