"""The values of black and white that a foreign model takes. A wrong guess ruins its answers and raises no error."""

import math

import numpy as np

from zoo._utils.libraries import keras
from zoo.config.fit import higher_is_better
from zoo.formats.opening import made_from
from zoo.models.adapting import Recolouring, application_recolouring, to_range
from zoo.surgery.blocks import has_kernel, last_activation
from zoo.surgery.graph import graph_of
from zoo.tasks.base import Task

type Range = tuple[float, float]
USUAL_RANGES = ((0.0, 1.0), (-1.0, 1.0), (0.0, 255.0))


def picture_shape(shape: tuple[int, ...]) -> tuple[int, int, int] | None:
    """Rows, columns and channels, if an input of this shape may well be a picture. Digits are often given flat."""
    if len(shape) == 3 and shape[2] <= 4:
        return shape
    side = shape[0] if len(shape) == 2 else math.isqrt(shape[0])
    return (side, side, 1) if len(shape) < 3 and side >= 16 and side * side == math.prod(shape) else None


def evident_recolouring(model: keras.Model) -> tuple[Recolouring, str] | None:
    """What the model itself shows of its input, and in words how."""
    if found := application_recolouring(model.name):
        return found, f"what the preprocess_input of keras.applications gives for {model.name}"
    for step in graph_of(model).steps:
        if has_kernel(step):
            break
        scale = (
            abs(float(max(keras.tree.flatten(step.layer.scale))))
            if isinstance(step.layer, keras.layers.Rescaling)
            else 1
        )
        if scale < 0.02:
            return to_range(0, 255), "0 to 255, since it scales them down itself"
    return None


def with_probabilities(model: keras.Model) -> keras.Model:
    """Many classifiers end in their logits, and leave the softmax to the loss."""
    activation, width = last_activation(model)
    if activation in ("softmax", "sigmoid"):
        return model
    last = keras.layers.Activation("softmax" if width > 1 else "sigmoid", name="probabilities")
    return made_from(model, keras.Model(model.inputs[0], last(model.outputs[0]), name=model.name))


def _is_no_luck(task: Task, scores: dict[str, float]) -> bool:
    """A model of other classes can be right a little more often than a guess, but not by a quarter of the way."""
    return task.beats_guessing(scores) and scores.get("balanced_accuracy", 1) >= 0.25 + 0.75 / max(task.width, 2)


def range_by_scores(model: keras.Model, task: Task, pixels: np.ndarray, y: np.ndarray) -> tuple[Range | None, str]:
    """The range in which the model's own answers are best, if they beat a guess, and an account. `pixels` are 0-1."""
    x, main, scores = pixels.reshape(len(y), *model.inputs[0].shape[1:]), task.metrics[0], {}
    for low, high in USUAL_RANGES:
        outputs = np.concatenate(
            [model(x[start : start + 64] * (high - low) + low, training=False) for start in range(0, len(x), 64)]
        )
        scores[low, high] = task.score(y, outputs, [*task.metrics, task.loss_metric]) | task.baseline(y, y)
    account = "; ".join(f"{task.headline(each, y)} from {low:g} to {high:g}" for (low, high), each in scores.items())
    sign = 1 if higher_is_better(main) else -1
    merits = {each: sign * scores[each][main] for each in scores if _is_no_luck(task, scores[each])}
    # Too large a range can leave most answers right, but makes the wrong ones certain, which the loss shows.
    close = [each for each in merits if merits[each] >= max(merits.values()) - 0.02 * abs(max(merits.values()))]
    return min(close, key=lambda each: scores[each][task.loss_metric], default=None), account
