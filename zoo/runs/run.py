"""A finished run, as Python sees it."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

from zoo._utils.libraries import keras
from zoo._utils.names import HISTORY, MASTER
from zoo.errors import ZooError
from zoo.formats.opening import is_model_file, open_model_file
from zoo.runs.folder import checked_file, open_run
from zoo.runs.history import History, read_history


def load(model: str | Path) -> keras.Model:
    """A plain, uncompiled Keras model: by pretrained name, from a run folder, or from a `.keras` or `.h5` file.

    model = zoo.load("mnist_best")
    """
    if is_model_file(model):
        return open_model_file(Path(model).expanduser())
    if (Path(model) / "saved_model.pb").is_file():
        raise ZooError(f"{model} is a SavedModel, which Keras cannot train. Load the run folder or its {MASTER}.")
    folder, card = open_run(model)
    return open_model_file(checked_file(folder, card, MASTER))


class Run:
    """`zoo.train` returns one, and `zoo.Run(folder)` opens an earlier one.

    run.metrics["test"]["accuracy"], run.history["val_loss"], run.model
    """

    def __init__(self, name: str | Path) -> None:
        folder, self.card = open_run(name)
        self.path = folder.absolute()

    @property
    def metrics(self) -> dict[str, dict[str, float]]:
        return self.card.metrics

    @cached_property
    def history(self) -> History:
        return read_history(self.path / HISTORY)

    @cached_property
    def model(self) -> keras.Model:
        return load(self.path)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.card.headline}>"
