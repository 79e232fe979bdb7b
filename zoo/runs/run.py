"""A finished run, as Python sees it."""

from functools import cached_property
from pathlib import Path

from zoo._utils.libraries import keras
from zoo._utils.names import HISTORY, MASTER
from zoo.formats.opening import open_model_file
from zoo.runs.folder import checked_file, open_run
from zoo.runs.history import History, read_history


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
        return open_model_file(checked_file(self.path, self.card, MASTER))

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.card.headline}>"
