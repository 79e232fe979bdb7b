"""Freezing and unfreezing blocks. Only leaf layers are touched: a frozen parent would hide all its children."""

from typing import Any

from zoo._utils.libraries import keras
from zoo.surgery.blocks import anatomy_of
from zoo.surgery.graph import Step
from zoo.surgery.layer_names import FIXED


def _set_trainable(steps: list[Step], trainable: bool, batch_norm: bool = True) -> None:
    for step in steps:
        if step.weights and FIXED not in step.layer.name:
            is_norm = isinstance(step.layer, keras.layers.BatchNormalization)
            step.layer.trainable = trainable and (batch_norm or not is_norm)


def _open_containers(model: keras.Model) -> None:
    """Undo `model.trainable = False` on the model and on models inside it, but not on their layers."""
    if not model.trainable:
        before: list[tuple[Any, bool]] = [(layer, layer.trainable) for layer in model.layers]
        model.trainable = True
        for layer, trainable in before:
            layer.trainable = trainable
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            _open_containers(layer)


def _recompile(model: keras.Model) -> None:
    """A compiled model goes on training the layers that it was compiled with, until it gets a new optimizer."""
    if getattr(model, "optimizer", None) is not None:
        model.optimizer = type(model.optimizer).from_config(model.optimizer.get_config())
        model.train_function = model.test_function = None


def freeze(model: keras.Model, until: int | str | None = None) -> keras.Model:
    """Freeze all but the head or, with `until`, the blocks up to that name or count. Later layers stay as they are.

    A compiled model keeps its loss and metrics, and gets a fresh optimizer with the same settings.

        zoo.freeze(model, until="block2")
    """
    anatomy = anatomy_of(model)
    frozen = anatomy.steps(stop=anatomy.count(until))
    _open_containers(model)
    _set_trainable(frozen, False)
    _set_trainable(anatomy.head, True)
    _recompile(model)
    return model


def unfreeze(model: keras.Model, start: int | str | None = None, *, batch_norm: bool = False) -> keras.Model:
    """Unfreeze everything or, with `start`, the blocks from that name on, or that many of the last blocks.

    Batch-norm layers stay fixed unless `batch_norm` is true: small batches can wreck their statistics.

        zoo.unfreeze(model, "block3")
    """
    anatomy = anatomy_of(model)
    count = anatomy.count(start)
    first = count - 1 if isinstance(start, str) and start != "body" else len(anatomy.blocks) - count
    _open_containers(model)
    _set_trainable(anatomy.steps(start=first), True, batch_norm)
    _set_trainable(anatomy.head, True)
    _recompile(model)
    return model
