"""Replies to several requests, whose inputs share the model's batches."""

import base64
import io
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from PIL import Image
from pydantic_core import to_json

from zoo.errors import ZooError
from zoo.inference.answers import Answers
from zoo.inference.predictor import Predictor
from zoo.inference.preparing import Batch
from zoo.inference.reasons import contribution_columns, spread_out
from zoo.inference.rows import as_objects, write_rows
from zoo.report.sheets import under_heat
from zoo.serving.jobs import Job
from zoo.serving.limits import Refusal
from zoo.serving.options import Options
from zoo.serving.replies import Reply, error_reply
from zoo.tasks.base import Columns

MOST_SHARED = 16
"""Inputs in a shared batch. From 20 rows on, a column that is empty in all would mark each as unfamiliar."""


def _as_data_url(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "png", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def _reasons(predictor: Predictor, answers: Answers) -> Columns:
    causes = {"unfamiliar_because": answers.causes}
    if predictor.card.input.kind == "table":
        return causes | contribution_columns(predictor, answers)
    x = answers.batches[0].x
    pictures = under_heat(x, predictor.reasons(x, answers.outputs), predictor.card.input.white)
    return causes | {"heat_map": list(map(_as_data_url, pictures))}


def _columns(predictor: Predictor, options: Options, batch: Batch) -> Columns:
    """The two inputs of a pair follow one another in the batch."""
    sides = len(predictor.task.inputs)
    given = [Batch(batch.names[side::sides], batch.x[side::sides]) for side in range(sides)] if sides > 1 else [batch]
    answers = predictor.answers(*given, for_intervals=options.wishes.interval is not None)
    columns = options.wishes.columns(predictor, answers)
    columns.setdefault("unfamiliar", [None] * len(answers.outputs))
    return columns | _reasons(predictor, answers) if options.explain else columns


def _as_json(objects: list[dict[str, Any]]) -> Reply:
    return Reply(to_json({"predictions": objects}, inf_nan_mode="null"))


def _reply_alone(job: Job) -> Reply:
    blocks = (_columns(job.predictor, job.options, batch) for batch in job.batches())
    if not job.as_csv:
        return _as_json(list(chain.from_iterable(map(as_objects, blocks))))
    text = io.StringIO()
    write_rows(text, map(spread_out, blocks), as_json=False)
    return Reply(text.getvalue().encode(), b"text/csv; charset=utf-8")


def _joined(batches: list[Batch]) -> Batch:
    values = batches[0].values
    if values is not None:
        values = type(values)(*(np.concatenate([vars(each.values)[part] for each in batches]) for part in vars(values)))
    names = [name for each in batches for name in each.names]
    return Batch(names, np.concatenate([each.x for each in batches]), values)


def _replies_together(jobs: list[Job], batches: list[Batch]) -> Iterator[Reply]:
    predictor, start = jobs[0].predictor, 0
    objects = as_objects(_columns(predictor, jobs[0].options, _joined(batches)))
    for batch in batches:
        stop = start + len(batch.x) // len(predictor.task.inputs)
        yield _as_json(objects[start:stop])
        start = stop


def may_share(job: Job) -> bool:
    return not (job.as_csv or job.options.explain)


def replies_to(jobs: list[Job]) -> list[Reply]:
    """The jobs have the same options. A mistake in one costs the others nothing."""
    replies: dict[int, Reply] = {}
    groups: list[dict[int, Batch]] = []
    room = 0
    for place, job in enumerate(jobs):
        try:
            if not (may_share(job) and 0 < job.inputs().count <= MOST_SHARED):
                replies[place] = _reply_alone(job)
                continue
            (batch,) = job.batches()
            if len(batch.x) > room:
                groups.append({})
                room = MOST_SHARED
            groups[-1][place], room = batch, room - len(batch.x)
        except ZooError as error:
            replies[place] = error_reply(error)
        except MemoryError:
            replies[place] = error_reply(Refusal(413, "the request needs too much memory. Send it in smaller parts."))
    for group in groups:
        replies.update(zip(group, _replies_together([jobs[place] for place in group], [*group.values()]), strict=True))
    return [replies[place] for place in range(len(jobs))]
