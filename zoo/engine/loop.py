"""The fit engine. It runs chunks of compiled steps, and does all else between them."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from zoo._utils import interrupts
from zoo._utils.libraries import keras
from zoo.engine.callbacks import StepCallback
from zoo.engine.learner import Learner
from zoo.engine.tally import Tally
from zoo.errors import Diverged
from zoo.runs.card import Scores

CHUNK_SECONDS = 0.3
_BATCH_HOOKS = ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")


def watches_batches(callback: keras.callbacks.Callback) -> bool:
    """Such a callback is owed every single step. TensorBoard has the hooks, but by default does not use them."""
    if isinstance(callback, keras.callbacks.TensorBoard):
        return callback.update_freq != "epoch"
    if isinstance(callback, keras.callbacks.ModelCheckpoint):
        return callback.save_freq != "epoch"
    base = keras.callbacks.Callback
    return any(getattr(getattr(callback, hook), "__func__", None) is not getattr(base, hook) for hook in _BATCH_HOOKS)


def _is_plain(value: Any) -> bool:
    if isinstance(value, list):
        return all(_is_plain(item) for item in value)
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_plain(item) for key, item in value.items())
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "buif"
    return value is None or isinstance(value, int | float | str)


def _numbers(logs: dict[str, Any]) -> Scores:
    return {
        key: float(value) for key, value in logs.items() if np.ndim(value) == 0 and not isinstance(value, str | None)
    }


class Engine:
    def __init__(
        self,
        learner: Learner,
        score: Callable[[np.ndarray, np.ndarray], Scores],
        validate: Callable[[], Scores] | None,
    ) -> None:
        self.learner, self.score, self.validate = learner, score, validate
        self.callbacks: list[keras.callbacks.Callback] = []
        self.tally = Tally()
        self.step = 0
        self.started = False
        self._settled = 0
        self._began = time.monotonic()
        self._chunk_steps = 1

    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def run(self, between_chunks: Callable[["Engine"], None], state: dict[str, Any] | None = None) -> None:
        """Train to the end, from `state` if given. `between_chunks` may call `self.state()`."""
        learner, model = self.learner, self.learner.model
        per_epoch = learner.batches.steps_per_epoch
        epochs = -(-learner.total_steps // per_epoch)
        self._all = keras.callbacks.CallbackList(self.callbacks, model=model, verbose=0, epochs=epochs, steps=per_epoch)
        self._own = [callback for callback in self.callbacks if isinstance(callback, StepCallback)]
        self._per_batch = [callback for callback in self.callbacks if watches_batches(callback)]
        model.stop_training = False
        self._all.on_train_begin()
        if state:
            self._restore(state)
        self.started = True
        while True:
            self._settle()
            between_chunks(self)
            if self.step >= learner.total_steps or model.stop_training:
                break
            interrupts.check()
            self._advance()
        learner.finalize()
        learner.release()
        self._all.on_train_end(self._logs())

    def _logs(self) -> Scores:
        last = self.tally.history[-1] if self.tally.history else {}
        return {key: value for key, value in last.items() if key not in ("epoch", "step")}

    def _advance(self) -> None:
        learner = self.learner
        epoch, batch = divmod(self.step, learner.batches.steps_per_epoch)
        if batch == 0:
            self._all.on_epoch_begin(epoch)
        for callback in self._own:
            callback.before_chunk(self.step)
        for callback in self._per_batch:
            callback.on_train_batch_begin(batch, {})
        waits = [callback.period - self.step % callback.period for callback in self._own if callback.period]
        began = time.monotonic()
        chunk, losses, outputs = learner.run(self.step, min(self._chunk_steps, learner.total_steps - self.step, *waits))
        if chunk.steps == self._chunk_steps:
            # How the steps are chunked changes no result, so it may follow the clock.
            self._chunk_steps = max(1, int(chunk.steps * min(CHUNK_SECONDS / (time.monotonic() - began), 30)))
        if not np.isfinite(losses).all():
            raise Diverged(
                f"the loss became NaN or infinite in epoch {epoch + 1}, at step "
                f"{self.step + int(np.isfinite(losses).argmin()) + 1:,}. Try a lower learning rate, "
                f"such as --set fit.learning_rate={learner.rate() / 10:.2g}."
            )
        steps = np.arange(self.step, self.step + chunk.steps)
        self.tally.add(
            chunk,
            losses,
            outputs,
            learner.rates(steps) if learner.rates else np.full(len(steps), learner.rate()),
        )
        self.step += chunk.steps
        if self._per_batch:
            logs = {"loss": self.tally.mean_loss(), **self.score(*self.tally.recent())}
            for callback in self._per_batch:
                callback.on_train_batch_end(batch, logs)
        for callback in self._own:
            callback.after_chunk(self.step)

    def _settle(self) -> None:
        """Validate and end the epoch if it is time. Only validation can be interrupted, and it comes first."""
        if self._settled == self.step:
            return
        learner, model = self.learner, self.learner.model
        epoch, batch = divmod(self.step - 1, learner.batches.steps_per_epoch)
        ends = batch + 1 == learner.batches.steps_per_epoch or self.step == learner.total_steps or model.stop_training
        waiting = [callback for callback in self._own if callback.wants_validation(self.step, ends)]
        validated: Scores = {}
        if self.validate and (ends or waiting):
            with learner.final_weights():
                validated = {f"val_{name}": value for name, value in self.validate().items()}
        for callback in waiting:
            callback.on_validation(self.step, validated)
        if ends or model.stop_training:
            logs = {"loss": self.tally.mean_loss(), **self.score(*self.tally.recent()), **validated}
            if penalty := learner.penalty():
                logs["penalty"] = penalty
            rate = float(self.tally.rates[-1][-1])
            for callback in self.callbacks:  # One by one, so that the history gets what they add to the logs.
                callback.on_epoch_end(epoch, logs)
            row = {"epoch": epoch + 1, "step": self.step, **_numbers(logs), "learning_rate": rate}
            self.tally.close_epoch(row, self.step, learner.total_steps)
        self._settled = self.step

    def state(self) -> dict[str, Any]:
        """All that an exact resume needs beside the model's variables (which hold dropout's random state)."""
        return {
            "step": self.step,
            "settled": self._settled,
            "elapsed": self.elapsed(),
            "stopping": bool(self.learner.model.stop_training),
            "variables": [variable.numpy() for variable in self.learner.own_variables],
            "tally": vars(self.tally),
            "callbacks": [
                {key: value for key, value in vars(callback).items() if _is_plain(value)} for callback in self.callbacks
            ],
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.step, self._settled, self.tally = state["step"], state["settled"], Tally(**state["tally"])
        self._began -= state["elapsed"]
        self.learner.model.stop_training = state["stopping"]
        for variable, value in zip(self.learner.own_variables, state["variables"], strict=True):
            variable.assign(value)
        for callback, attributes in zip(self.callbacks, state["callbacks"], strict=False):
            vars(callback).update(attributes)
