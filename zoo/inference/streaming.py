"""Predictions for any number of inputs, a batch at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

from zoo.errors import ZooError
from zoo.inference.answers import Answers
from zoo.inference.predictor import Predictor
from zoo.inference.preparing import Batch, OnError, batches
from zoo.runs.card import Input
from zoo.tasks.base import Columns


def _aligned(group: list[list[str]], described: Input, on_error: OnError) -> Iterator[tuple[Batch, ...]]:
    """A batch for each input of the model, for as long as all of them can be read."""
    errors: list[ZooError] = []

    def report(error: ZooError) -> None:
        errors[:] = [error]
        on_error(error)

    for found in zip_longest(*(batches(names, described, report) for names in group)):
        if all(found) and len({len(batch.x) for batch in found}) == 1:
            yield found
        elif not errors:
            report(ZooError(f"{' and '.join(names[0] for names in group)} hold different numbers of inputs."))


def answered(
    predictor: Predictor, inputs: list[str], on_error: OnError, for_intervals: bool = False
) -> Iterator[Answers]:
    for group in predictor.task.group_files(inputs):
        for found in _aligned(group, predictor.card.input, on_error):
            yield predictor.answers(*found, for_intervals=for_intervals)


@dataclass(frozen=True)
class Wishes:
    """Which columns the results have."""

    top: int = 1
    probabilities: bool = False
    threshold: float | None = None
    unfamiliar: bool = False
    interval: float | None = None

    def check(self, predictor: Predictor) -> None:
        predictor.task_at(self.threshold)
        if self.unfamiliar:
            predictor.require_familiarity()
        if self.interval is not None:
            predictor.require_intervals()

    def columns(self, predictor: Predictor, answers: Answers) -> Columns:
        task = predictor.task if self.threshold is None else predictor.task_at(self.threshold)
        columns: Columns = {name: batch.names for name, batch in zip(task.inputs, answers.batches, strict=True)}
        columns |= task.columns(answers.outputs, self.top, self.probabilities)
        ends = () if self.interval is None else answers.interval(self.interval)
        for end, values in zip(("low", "high"), ends, strict=False):
            columns |= {name.replace("prediction", end, 1): cells for name, cells in task.columns(values).items()}
        return columns | ({"unfamiliar": list(map(bool, answers.causes))} if self.unfamiliar else {})


def account_of(causes: Counter[str]) -> str:
    """How many inputs were unfamiliar and why. "" counts the others."""
    found = [f"{count:,} where {cause}" for cause, count in causes.most_common() if cause]
    count = f"Unfamiliar inputs: {causes.total() - causes['']:,} of {causes.total():,}"
    return f"{count}, whose answers mean little: {'; '.join(found[:6])}." if found else f"{count}."
