"""`zoo.save`: a model that the user trained, as a run."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo import machine
from zoo.artifacts.master import call, random_inputs
from zoo.backend import keras
from zoo.data.labels import class_name
from zoo.errors import ZooError
from zoo.graph import is_functional
from zoo.report.drawing import PageAlone
from zoo.run import Run
from zoo.runs.card import Card, Input, Outcome
from zoo.runs.folder import claimed, open_run
from zoo.training.finishing import finish, keep_model


def _input(model: keras.Model, like: Card | None) -> Input:
    shape, pair = tuple(model.inputs[0].shape[1:]), len(model.inputs) == 2
    if like and not all(side in (None, theirs) for side, theirs in zip(shape, like.input.shape, strict=False)):
        raise ZooError(f"the model takes the shape {shape}, but {like.name} takes {like.input.shape}.")
    if like:
        return like.input.model_copy(update={"pair": pair})
    if None in shape:
        raise ZooError(f"the model's input shape {shape} is open. Build it on a keras.Input of a fixed size.")
    is_image = len(shape) == 3 and shape[2] <= 4
    return Input(kind="image" if is_image else "array", shape=shape, white=255 if is_image else None, pair=pair)


def _outcome(outputs: np.ndarray, like: Card | None, classes: Sequence[Any] | None) -> Outcome:
    width, in_range = outputs.shape[1], bool(((outputs >= 0) & (outputs <= 1)).all())
    are_chances = in_range and (width == 1 or np.allclose(outputs.sum(axis=1), 1, atol=1e-3))
    if classes is None and (not are_chances or (like and like.task == "regression")):
        names = like.targets if like and len(like.targets) == width else [f"y{index + 1}" for index in range(width)]
        return Outcome(task="regression", targets=names)
    if not are_chances:
        raise ZooError("a model with classes must return probabilities. End it in a softmax or one sigmoid.")
    count = max(width, 2)
    usual = like.classes if like and len(like.classes) == count else range(count)
    names = [class_name(name) for name in (usual if classes is None else classes)]
    if len(set(names)) != count or len(names) != count:
        raise ZooError(f"the model has {count} classes, but {len(set(names))} different names were given.")
    if count > 2:
        return Outcome(task="multiclass", classes=names)
    return Outcome(task="binary", classes=names, positive=names[1], threshold=0.5)


def save(
    model: keras.Model, path: str | Path, *, like: str | Path | None = None, classes: Sequence[Any] | None = None
) -> Run:
    """Save your own Keras model as a run, for `Predictor`, `zoo predict` and `zoo export`.

    Inputs are prepared as for the model `like`. Without one, images are resized and given as 0-255.

        zoo.save(model, "runs/mine", like="mnist_best", classes=["a", "b", "c"])
    """
    if not isinstance(model, keras.Model) or not is_functional(model):
        raise ZooError("zoo.save takes a built Functional or Sequential keras.Model with one output.")
    example, folder = open_run(like)[1] if like else None, Path(path).expanduser()
    described = _input(model, example)
    history = getattr(getattr(model, "history", None), "history", {})
    # The same layers without the optimizer, whose state would triple the file.
    model = keras.Model(model.inputs if described.pair else model.inputs[0], model.outputs[0], name=model.name)
    sample = random_inputs(described)
    card = Card(
        **_outcome(call(model, sample), example, classes).model_dump(),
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
    with claimed(folder):
        evidence = {"samples": np.stack(sample, axis=1) if described.pair else sample[0]}
        finish(folder, keep_model(folder, model, card, rows, evidence), PageAlone())
    return Run(folder)
