"""`zoo import`: someone's Keras file as a run."""

import re
from pathlib import Path

import numpy as np

from zoo._utils.console import say
from zoo._utils.libraries import keras
from zoo._utils.texts import open_text
from zoo.config.data import Data
from zoo.data.examples import Source
from zoo.errors import ZooError
from zoo.formats.opening import made_from, open_model_file, refuse_saved_model
from zoo.inference.evaluating import read_for
from zoo.models.cutting import copier_for
from zoo.models.ranges import picture_shape, range_by_scores, with_probabilities
from zoo.runs.card import Card, Input
from zoo.runs.run import Run
from zoo.surgery.blocks import anatomy_of
from zoo.surgery.graph import is_functional
from zoo.tasks import task_for_model, task_of
from zoo.training.saving import save

_EXAMPLES_SCORED = 1000


def read_labels(path: Path) -> list[str]:
    """One class a line. Teachable Machine puts each one's number before it."""
    if not path.is_file():
        raise ZooError(f"there is no file of labels {path}.")
    with open_text(path) as file:
        lines = [line.strip() for line in file if line.strip()]
    if not lines:
        raise ZooError(f"{path} is empty, but should have one class a line.")
    numbered = [re.fullmatch(rf"{number}[\s:,]+(.+)", line) for number, line in enumerate(lines)]
    return [match[1] for match in numbered if match] if all(numbered) else lines


def _card_for(model: keras.Model, picture: tuple[int, ...], classes: list[str] | None) -> Card:
    outcome = task_for_model(model).of_foreign_model(model.outputs[0].shape[-1], classes, None)
    return Card(**dict(outcome), name=model.name, input=Input(kind="image", shape=picture, white=255))


def _classes_in(source: Source, count: int) -> list[str] | None:
    """Keras numbers class folders in the order of their names as text. Numbers stand for themselves."""
    names = source.targets.classes
    if all(name.isdecimal() and int(name) < count for name in names):
        return None
    if len(names) != count:
        raise ZooError(f"the model has {count} classes, but {source.name} has {len(names)}. Name them with --classes.")
    return sorted(names)


def import_file(
    file: Path,
    out: Path,
    *,
    labels: Path | None,
    input_range: tuple[float, float] | None,
    data: str | None,
    size: int | None,
) -> Run:
    refuse_saved_model(file)
    classes = read_labels(labels) if labels else None
    model = open_model_file(file)
    if not is_functional(model):
        raise ZooError(f"{file} has several outputs, or is no graph of layers. A run holds a model with one output.")
    if None in (shape := model.inputs[0].shape[1:]):
        if not size:
            raise ZooError(f"{file} takes the open shape {shape}. Give the side of its pictures with --size.")
        inputs = keras.Input(tuple(side or size for side in shape))
        copy = copier_for(anatomy := anatomy_of(model)).lay(anatomy.graph, [inputs])[anatomy.graph.output]
        model = made_from(model, keras.Model(inputs, copy, name=model.name))
    model = with_probabilities(model) if classes else model
    if data:
        shape = tuple(model.inputs[0].shape[1:])
        if not (picture := picture_shape(shape)):
            raise ZooError(f"--data finds the range of a model of pictures, but this one takes the shape {shape}.")
        card = _card_for(model, picture, classes)
        source = read_for(card, data, Data(), task=None if classes else "auto")
        if source.targets.classes and not classes:
            model = with_probabilities(model)
            classes = _classes_in(source, max(model.outputs[0].shape[-1], 2))
            card = _card_for(model, picture, classes)
        some = np.sort(np.random.default_rng(0).permutation(len(source))[:_EXAMPLES_SCORED])
        examples = task_of(card).to_score(source.examples(source.encode(some), some, source.targets.y), source.targets)
        input_range, account = range_by_scores(model, task_of(card), examples.x / np.float32(255), examples.y)
        if not input_range:
            raise ZooError(
                f"in no range does the model beat a guess on this data: {account}. Check the order of --classes."
            )
        say(f"The model takes pixels from {input_range[0]:g} to {input_range[1]:g}: {account}.")
    return save(model, out, classes=classes, input_range=input_range)
