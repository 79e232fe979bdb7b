"""The zoo's own callbacks. Unlike Keras's, they can act every so many steps without slowing the loop."""

from collections.abc import Callable
from typing import Any

import numpy as np

from zoo._utils.libraries import keras
from zoo.config import fit as settings
from zoo.config.fit import higher_is_better
from zoo.engine.learner import Learner
from zoo.runs.card import Scores

TRAINING_HOOKS = ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")


def watches_batches(callback: keras.callbacks.Callback, hooks: tuple[str, ...] = TRAINING_HOOKS) -> bool:
    """Such a callback is owed every single step. Several stock ones have the hooks, but by default do not use them."""
    stock = keras.callbacks
    if type(callback) is stock.TensorBoard:
        return callback.update_freq != "epoch" or callback.write_steps_per_second or callback._start_batch > 0
    if type(callback) in (stock.ModelCheckpoint, stock.BackupAndRestore):
        return callback.save_freq != "epoch" and hooks is TRAINING_HOOKS
    if type(callback) is stock.ProgbarLogger:
        return False
    return any(
        getattr(getattr(callback, hook), "__func__", None) is not getattr(stock.Callback, hook) for hook in hooks
    )


class StepCallback(keras.callbacks.Callback):
    period: int | None = None
    """The engine ends a chunk at each multiple of this many steps."""

    def before_chunk(self, step: int) -> None:
        pass

    def after_chunk(self, step: int) -> None:
        pass

    def wants_validation(self, step: int, epoch_ends: bool) -> bool:
        return False

    def on_validation(self, step: int, logs: dict[str, float]) -> None:
        pass


class EarlyStopping(StepCallback):
    """Stops when the monitored figure has stalled. However training ends, the best weights are kept."""

    def __init__(self, rule: settings.EarlyStopping, learner: Learner, first_step: float = 0) -> None:
        super().__init__()
        self.rule, self.learner, self.period, self.first_step = rule, learner, rule.every, first_step
        self.sign = 1 if higher_is_better(rule.monitor) else -1
        self.best, self.best_step, self.waited = -np.inf, 0, 0
        self.best_weights: list[np.ndarray] = []

    def wants_validation(self, step: int, epoch_ends: bool) -> bool:
        due = (step % self.period == 0 or step == self.learner.total_steps) if self.period else epoch_ends
        return due and step > self.first_step

    def on_validation(self, step: int, logs: dict[str, float]) -> None:
        merit = self.sign * logs.get(self.rule.monitor, np.nan)
        self.waited = 0 if merit > self.best + self.rule.min_delta else self.waited + 1
        if merit > self.best:
            with self.learner.final_weights():
                self.best, self.best_step, self.best_weights = merit, step, self.model.get_weights()
        if self.waited >= self.rule.patience:
            self.model.stop_training = True

    def on_train_end(self, logs: Any = None) -> None:
        if self.best_weights:
            self.model.set_weights(self.best_weights)


class NoWorse(StepCallback):
    """Goes back to the weights that a stage began with, if it ends clearly worse on the validation examples."""

    def __init__(self, validate: Callable[[], Scores], metric: str) -> None:
        super().__init__()
        self.validate, self.metric = validate, metric
        self.before: Scores = {}
        self.after: Scores = {}
        self.first_weights: list[np.ndarray] = []
        self.went_back = False

    def on_train_begin(self, logs: Any = None) -> None:
        self.before, self.first_weights = self.validate(), self.model.get_weights()

    def on_train_end(self, logs: Any = None) -> None:
        self.after = self.validate()
        before, after = (scores.get(self.metric, np.nan) for scores in (self.before, self.after))
        gain = after - before if higher_is_better(self.metric) else (before - after) / max(before, 1e-30)
        # A few examples can move the metric, and one the loss. Either must be far worse, or both worse.
        loss_ratio = np.nan_to_num(self.after["loss"] / max(self.before["loss"], 1e-3), nan=np.inf)
        self.went_back = bool(
            gain < -0.1 or (loss_ratio > 2 and not gain > 0.02) or (gain < -0.02 and loss_ratio > 1.1)
        )
        if self.went_back:
            self.model.set_weights(self.first_weights)


class TimeBudget(StepCallback):
    def __init__(self, seconds: float, elapsed: Callable[[], float]) -> None:
        super().__init__()
        self.seconds, self.elapsed = seconds, elapsed

    def after_chunk(self, step: int) -> None:
        if self.elapsed() >= self.seconds:
            self.model.stop_training = True


class Pruning(StepCallback):
    """Zeroes the smallest weights of all kernels together, quickly at first and then more gently."""

    _ROUNDS = 20

    def __init__(self, rule: settings.Prune, learner: Learner) -> None:
        super().__init__()
        self.rule, self.learner = rule, learner
        self.rounds = min(self._ROUNDS, int(rule.until * learner.total_steps))
        self.period = int(rule.until * learner.total_steps) // self.rounds if self.rounds else learner.total_steps

    def before_chunk(self, step: int) -> None:
        assert self.period
        number, into_round = divmod(step, self.period)
        if into_round or number > self.rounds:
            return
        share = self.rule.sparsity * (1 - (1 - number / self.rounds) ** 3 if self.rounds else 1)
        sizes = [np.abs(kernel.numpy()) for kernel, _ in self.learner.step.masks]
        if share:
            limit = np.quantile(np.concatenate([size.ravel() for size in sizes]), share, method="higher")
            for (_, mask), size in zip(self.learner.step.masks, sizes, strict=True):
                mask.assign((size > limit).astype(np.float32))
            self.learner.step.apply_masks()


class Waypoints(StepCallback):
    """Reports a figure at the end of the epoch that passes the middle of each stage, unless that is the last."""

    def __init__(self, monitor: str, report: Callable[[int, float], None]) -> None:
        super().__init__()
        self.monitor, self.report, self.stage = monitor, report, 0

    def on_train_begin(self, logs: Any = None) -> None:
        self.stage += 1

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if epoch + 1 == self.params["epochs"] // 2 and self.monitor in logs:
            self.report(self.stage, logs[self.monitor])
