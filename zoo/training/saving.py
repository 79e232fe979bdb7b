"""`zoo.save`: a model that the user trained, as a run."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo._utils import machine
from zoo._utils.libraries import keras
from zoo.data.labels import class_name
from zoo.errors import ZooError
from zoo.formats.master import random_inputs
from zoo.report.drawing import PageAlone
from zoo.runs.card import Card, Input
from zoo.runs.claiming import claimed
from zoo.runs.evidence import Evidence
from zoo.runs.folder import open_run
from zoo.runs.run import Run
from zoo.surgery.graph import is_functional
from zoo.tasks import task_for_model, task_named
from zoo.training.finishing import Kept, finish, keep_model


def _input(model: keras.Model, like: Card | None) -> Input:
    shape = tuple(model.inputs[0].shape[1:])
    if like and not all(side in (None, theirs) for side, theirs in zip(shape, like.input.shape, strict=False)):
        raise ZooError(f"the model takes the shape {shape}, but {like.name} takes {like.input.shape}.")
    if like:
        return like.input
    if None in shape:
        raise ZooError(f"the model's input shape {shape} is open. Build it on a keras.Input of a fixed size.")
    is_image = len(shape) == 3 and shape[2] <= 4
    return Input(kind="image" if is_image else "array", shape=shape, white=255 if is_image else None)


def save(
    model: keras.Model,
    path: str | Path,
    *,
    like: str | Path | None = None,
    classes: Sequence[Any] | None = None,
    task: str | None = None,
) -> Run:
    """Save your own Keras model as a run, for `Predictor`, `zoo predict` and `zoo export`.

    Inputs are prepared as for the model `like`. Without one, images are resized and given as 0-255. The `task` follows
    from the last activation: a softmax or one sigmoid is for classes, and none for a regression.

        zoo.save(model, "runs/mine", like="mnist_best", classes=["a", "b", "c"])
    """
    if not isinstance(model, keras.Model) or not is_functional(model):
        raise ZooError("zoo.save takes a built Functional or Sequential keras.Model with one output.")
    example, folder = open_run(like)[1] if like else None, Path(path).expanduser()
    described = _input(model, example)
    history = getattr(getattr(model, "history", None), "history", {})
    # The same layers without the optimizer, whose state would triple the file.
    model = keras.Model(model.inputs if len(model.inputs) > 1 else model.inputs[0], model.outputs[0], name=model.name)
    kind = task_named(task) if task else task_for_model(model)
    names = None if classes is None else [class_name(name) for name in classes]
    card = Card(
        **dict(kind.of_foreign_model(model.outputs[0].shape[-1], names, example)),
        name=folder.absolute().name,
        description="Trained outside the zoo.",
        input=described,
        parameters=model.count_params(),
        versions=machine.versions(),
        hardware=machine.hardware(),
    )
    rows = [
        {"epoch": index + 1, **dict(zip(history, row, strict=True))}
        for index, row in enumerate(zip(*history.values(), strict=False))
    ]
    sample = random_inputs(described.shape, described.white, len(model.inputs))
    kept = Kept(model, card, Evidence(samples=np.stack(sample, axis=1)))
    with claimed(folder):
        keep_model(folder, kept, rows)
        finish(folder, kept, PageAlone())
    return Run(folder)
