"""The fit engine. It runs chunks of compiled steps, and does all else between them."""

import time
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from zoo._utils import interrupts
from zoo._utils.libraries import keras
from zoo.engine.batches import Chunk
from zoo.engine.callbacks import StepCallback, watches_batches
from zoo.engine.learner import Learner
from zoo.engine.team import ALONE, Team

CHUNK_SECONDS = 0.3
type Logs = dict[str, Any]


class Scorekeeper(Protocol):
    """Where the figures come from: a recipe's task, or the metrics that a user's model was compiled with."""

    def begin_epoch(self) -> None: ...
    def add(self, epoch: int, step: int, chunk: Chunk, losses: np.ndarray, outputs: np.ndarray) -> None: ...
    def end_epoch(self, epoch: int, step: int, logs: Logs) -> None: ...
    def last_logs(self) -> Logs: ...

    def logs(self) -> Logs:
        """Of the epoch so far."""

    def validate(self, epoch: int) -> Logs:
        """Empty if there is nothing to validate on."""


class Engine[Kept: Scorekeeper]:
    def __init__(self, learner: Learner, scores: Kept, epochs: int, team: Team = ALONE) -> None:
        self.learner, self.scores, self.epochs, self.team = learner, scores, epochs, team
        self.callbacks: list[keras.callbacks.Callback] = []
        self.step = self.epoch = self.batch = 0
        """The steps taken in all, the epochs ended, and the steps taken in this one."""
        self.is_settled, self.is_epoch_over = True, False
        self.began = time.monotonic()
        self._chunk_steps = 1

    def elapsed(self) -> float:
        return time.monotonic() - self.began

    def begin(self, verbose: Any = 0) -> None:
        """Tell the callbacks. After this, the caller may move the engine to where an earlier one stopped."""
        model, steps = self.learner.model, self.learner.batches.steps_per_epoch
        self._all = keras.callbacks.CallbackList(
            self.callbacks, model=model, verbose=verbose, epochs=self.epochs, steps=steps
        )
        self._own = [callback for callback in self.callbacks if isinstance(callback, StepCallback)]
        self._per_batch = [callback for callback in self.callbacks if watches_batches(callback)]
        self._bars = [callback for callback in self.callbacks if type(callback) is keras.callbacks.ProgbarLogger]
        model.stop_training = False
        self._all.on_train_begin()

    def run(self, between_chunks: Callable[[], None] = lambda: None) -> None:
        """Train to the end."""
        learner = self.learner
        self._start_alike()
        while True:
            self._settle()
            between_chunks()
            if self.epoch >= self.epochs or self.step >= learner.total_steps or learner.model.stop_training:
                break
            interrupts.check()
            self._advance()
        if self.step:
            learner.finalize()
        learner.stepper.release()
        self._all.on_train_end(self.scores.last_logs())

    def _start_alike(self) -> None:
        """Workers take the same steps from here on, so their weights stay the chief's."""
        variables = self.learner.step.variables if self.team.workers > 1 else []
        for variable, value in zip(variables, self.team.from_chief([each.numpy() for each in variables]), strict=True):
            variable.assign(value)

    def _agree(self) -> None:
        """A clock or a callback may have told one worker something else than the others."""
        model = self.learner.model
        stopping, steps = zip(*self.team.gathered((bool(model.stop_training), self._chunk_steps)), strict=True)
        if self.team.workers > 1:
            model.stop_training, self._chunk_steps = any(stopping), min(steps)

    def _advance(self) -> None:
        learner = self.learner
        if self.batch == 0:
            self.scores.begin_epoch()
            self._all.on_epoch_begin(self.epoch)
        for callback in self._own:
            callback.before_chunk(self.step)
        for callback in self._per_batch:
            callback.on_train_batch_begin(self.batch, {})
        waits = [callback.period - self.step % callback.period for callback in self._own if callback.period]
        began = time.monotonic()
        chunk, losses, outputs = learner.run(self.step, min(self._chunk_steps, learner.total_steps - self.step, *waits))
        if chunk.steps == self._chunk_steps:
            # How the steps are chunked changes no result, so it may follow the clock.
            self._chunk_steps = max(1, int(chunk.steps * min(CHUNK_SECONDS / (time.monotonic() - began), 30)))
        self.scores.add(self.epoch, self.step, chunk, losses, outputs)
        self.step, self.batch = self.step + chunk.steps, self.batch + chunk.steps
        self.is_settled, self.is_epoch_over = False, chunk.ends_epoch
        if chunk.steps and (self._per_batch or self._bars):
            logs = dict(self.scores.logs())
            for callback in (*self._per_batch, *self._bars):
                callback.on_train_batch_end(self.batch - 1, logs)
        for callback in self._own:
            callback.after_chunk(self.step)
        self._agree()

    def _settle(self) -> None:
        """Validate and end the epoch if it is time. Only validation can be interrupted, and it comes first."""
        if self.is_settled:
            return
        model = self.learner.model
        ends = self.is_epoch_over or self.step == self.learner.total_steps or model.stop_training
        waiting = [callback for callback in self._own if callback.wants_validation(self.step, ends)]
        found = self.team.from_chief(self.scores.validate(self.epoch)) if ends or waiting else {}
        validated = {f"val_{name}": value for name, value in found.items()}
        for callback in waiting:
            callback.on_validation(self.step, validated)
        if ends or model.stop_training:
            logs = self.team.from_chief(self.scores.logs()) | validated
            for callback in self.callbacks:  # One by one, so that the history gets what they add to the logs.
                callback.on_epoch_end(self.epoch, logs)
            self.scores.end_epoch(self.epoch, self.step, logs)
            self.epoch, self.batch = self.epoch + 1, 0
            self._agree()
        self.is_settled = True
