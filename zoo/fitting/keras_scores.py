"""The figures of `zoo.fit`: the model's own metrics, and validation with the hooks that `model.evaluate` calls."""

from collections.abc import Callable
from typing import Any

import numpy as np

from zoo._utils.libraries import keras
from zoo.engine.backends.chosen import backend
from zoo.engine.batches import Chunk
from zoo.engine.callbacks import watches_batches
from zoo.engine.loop import Logs
from zoo.engine.stepper import Stepper
from zoo.fitting import internals
from zoo.fitting.feeds import UserFeed

TEST_HOOKS = ("on_test_batch_begin", "on_test_batch_end")


class KerasScores:
    def __init__(
        self,
        model: keras.Model,
        callbacks: list[Any],
        validation: tuple[UserFeed, Stepper] | None,
        is_due: Callable[[int], bool],
    ) -> None:
        self.model, self.callbacks, self.validation, self.is_due = model, callbacks, validation, is_due
        self._names: list[str] = []
        self._compute = backend.compile_function(self._results, model.metrics_variables)
        self._logs: Logs | None = None
        self._last: Logs = {}

    def _results(self) -> list[Any]:
        results = self.model.get_metrics_result()
        self._names = list(results)
        return [keras.ops.convert_to_tensor(each) for each in results.values()]

    def _measured(self) -> Logs:
        values = self._compute()
        return internals.pythonify_logs(dict(zip(self._names, values, strict=True)))

    def begin_epoch(self) -> None:
        self.model.reset_metrics()

    def add(self, epoch: int, step: int, chunk: Chunk, losses: np.ndarray, outputs: np.ndarray) -> None:
        self._logs = None

    def logs(self) -> Logs:
        self._logs = self._logs or self._measured()
        return self._logs

    def validate(self, epoch: int) -> Logs:
        if not (self.validation and self.is_due(epoch)):
            return {}
        self.logs()  # Validation uses the same metrics.
        model, (feed, stepper) = self.model, self.validation
        watchers = [callback for callback in self.callbacks if watches_batches(callback, TEST_HOOKS)]
        model.stop_evaluating, batch, is_over = False, 0, False
        feed.restart()
        for callback in self.callbacks:
            callback.on_test_begin({})
        model.reset_metrics()
        while not (is_over or model.stop_evaluating):
            for callback in watchers:
                callback.on_test_batch_begin(batch, {})
            chunk = feed.chunk(batch, 1 if watchers else stepper.capacity)
            if chunk.steps:
                stepper.run(chunk)
                for callback in watchers:
                    callback.on_test_batch_end(batch, self._measured())
            batch, is_over = batch + chunk.steps, chunk.ends_epoch
        found = self._measured()
        for callback in self.callbacks:
            callback.on_test_end(dict(found))
        return found

    def end_epoch(self, epoch: int, step: int, logs: Logs) -> None:
        self._last = logs

    def last_logs(self) -> Logs:
        return self._last
