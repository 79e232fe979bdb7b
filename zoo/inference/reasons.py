"""What a table's columns add to each prediction, as columns of results."""

import numpy as np

from zoo.inference.answers import Answers
from zoo.inference.predictor import Predictor
from zoo.tasks.base import Columns


def _short(numbers: np.ndarray) -> list[float]:
    return [float(f"{number:.7g}") for number in numbers.tolist()]


def contribution_columns(predictor: Predictor, answers: Answers) -> Columns:
    """The `average` prediction, and `contributions`: for each row, what each of the table's columns adds to that."""
    reasons = predictor.reasons(answers.batches[0].x, answers.outputs)
    explained = answers.outputs[range(len(reasons)), predictor.task.explained(answers.outputs)]
    names = [column.name for column in answers.encoding.columns]
    return {
        "average": _short(explained - reasons.sum(axis=1)),
        "contributions": [dict(zip(names, _short(row), strict=True)) for row in reasons],
    }


def spread_out(columns: Columns) -> Columns:
    """For a spreadsheet: each contribution in a column of its own."""
    flat = dict(columns)
    rows = flat.pop("contributions", [{}])
    for name in rows[0]:
        flat[f"{name} (column)" if name in flat else name] = [row[name] for row in rows]
    return flat
