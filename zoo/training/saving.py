"""`zoo.save`: a model that the user trained, as a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo._utils import machine
from zoo._utils.console import say
from zoo._utils.libraries import keras, stock_settings
from zoo.data.labels import class_name
from zoo.data.spec import DataSpec
from zoo.errors import ZooError
from zoo.formats.master import random_inputs
from zoo.formats.opening import foreign
from zoo.inference.finding import find_model
from zoo.models.adapting import Recolouring, adapted, application_recolouring, to_range
from zoo.models.cutting import copier_for
from zoo.models.ranges import evident_recolouring, picture_shape
from zoo.report.drawing import PageAlone
from zoo.runs.card import Card, Input
from zoo.runs.claiming import claimed
from zoo.runs.evidence import Evidence
from zoo.runs.run import Run
from zoo.surgery.blocks import anatomy_of
from zoo.surgery.graph import is_functional
from zoo.surgery.layer_names import INPUTS
from zoo.tasks import task_for_model, task_named
from zoo.training.finishing import Kept, finish, keep_model


def _with_own_scaling(model: keras.Model, shape: tuple[int, ...], recolouring: Recolouring) -> keras.Model:
    """A copy that takes pictures from 0 to 255."""
    inputs, anatomy = keras.Input(shape, name=INPUTS[0]), anatomy_of(model)
    x = adapted(inputs, DataSpec(shape, 0, scale=1 / 255), tuple(model.inputs[0].shape[1:]), recolouring)
    return keras.Model(inputs, copier_for(anatomy).lay(anatomy.graph, [x])[anatomy.graph.output], name=model.name)


def _taking(
    model: keras.Model, like: Card | None, input_range: tuple[float, float] | None
) -> tuple[keras.Model, Input, list[str]]:
    """The model as it is saved, what that takes, and notes on it."""
    shape = tuple(model.inputs[0].shape[1:])
    if like and not all(side in (None, theirs) for side, theirs in zip(shape, like.input.shape, strict=False)):
        raise ZooError(f"the model takes the shape {shape}, but {like.name} takes {like.input.shape}.")
    if not like and None in shape:
        raise ZooError(f"the model's input shape {shape} is open. Build it on a keras.Input of a fixed size.")
    if like and not input_range:
        return model, like.input, []
    picture = like.input.shape if like else picture_shape(shape)
    if input_range and (not picture or len(model.inputs) > 1 or not input_range[0] < input_range[1]):
        raise ZooError(f"an input range is black and then white, for a model of one picture. This one takes {shape}.")
    if not picture or (len(shape) < 3 and not input_range and model not in foreign):
        return model, Input(kind="array", shape=shape), []
    described = (
        like.input.model_copy(update={"white": 255.0}) if like else Input(kind="image", shape=picture, white=255)
    )
    if input_range:
        return _with_own_scaling(model, picture, to_range(*input_range)), described, []
    evident = evident_recolouring(model)
    if model in foreign and not evident:
        raise ZooError(
            "nothing in the model says whether its pixels run from 0 to 1, to 255, or from -1 to 1. State it, as in "
            "--input-range 0:1 or input_range=(0, 1), or let `zoo import` find it on labelled --data."
        )
    if model in foreign and evident:
        return _with_own_scaling(model, picture, evident[0]), described, [f"The model is given {evident[1]}."]
    unscaled = "The model is given pixels from 0 to 255. If it was trained on others, save it with input_range=."
    return model, described, [] if evident and not application_recolouring(model.name) else [unscaled]


@stock_settings()
def save(
    model: keras.Model,
    path: str | Path,
    *,
    like: str | Path | None = None,
    classes: Sequence[Any] | None = None,
    task: str | None = None,
    input_range: tuple[float, float] | None = None,
) -> Run:
    """Save your own Keras model as a run, for `Predictor`, `zoo predict` and `zoo export`.

    Inputs are prepared as for the model `like`. Without one, images are resized and given as 0-255. `input_range` is
    the black and white that the model was trained on, if those are others. The `task` follows from the last
    activation: a softmax or one sigmoid is for classes, and none for a regression.

        zoo.save(model, "runs/mine", like="mnist_best", classes=["a", "b", "c"])
    """
    if not isinstance(model, keras.Model) or not is_functional(model):
        raise ZooError("zoo.save takes a built Functional or Sequential keras.Model with one output.")
    example, folder = find_model(like).card if like else None, Path(path).expanduser()
    history = getattr(getattr(model, "history", None), "history", {})
    kind = task_named(task) if task else task_for_model(model)
    model, described, notes = _taking(model, example, input_range)
    # The same layers without the optimizer, whose state would triple the file.
    model = keras.Model(model.inputs if len(model.inputs) > 1 else model.inputs[0], model.outputs[0], name=model.name)
    names = None if classes is None else [class_name(name) for name in classes]
    card = Card(
        **dict(kind.of_foreign_model(model.outputs[0].shape[-1], names, example)),
        name=folder.absolute().name,
        description="Trained outside the zoo.",
        input=described,
        parameters=model.count_params(),
        notes=notes,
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
    for remark in card.remarks:
        say(remark)
    return Run(folder)
