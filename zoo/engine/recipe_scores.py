"""A recipe's figures: the task's metrics on the outputs that the steps gave, and a row of history for each epoch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from zoo.engine.batches import Chunk
from zoo.engine.learner import Learner
from zoo.engine.recipe_loss import RecipeLoss
from zoo.engine.tally import Tally
from zoo.errors import Diverged
from zoo.runs.card import Scores


def _numbers(logs: dict[str, Any]) -> Scores:
    return {
        key: float(value) for key, value in logs.items() if np.ndim(value) == 0 and not isinstance(value, str | None)
    }


class RecipeScores:
    def __init__(
        self,
        learner: Learner,
        loss: RecipeLoss,
        score: Callable[[np.ndarray, np.ndarray], Scores],
        validate: Callable[[], Scores] | None,
    ) -> None:
        self.learner, self.loss, self._score, self._validate = learner, loss, score, validate
        self.tally = Tally()

    def begin_epoch(self) -> None:
        pass

    def add(self, epoch: int, step: int, chunk: Chunk, losses: np.ndarray, outputs: np.ndarray) -> None:
        learner = self.learner
        if not np.isfinite(losses).all():
            raise Diverged(
                f"the loss became NaN or infinite in epoch {epoch + 1}, at step "
                f"{step + int(np.isfinite(losses).argmin()) + 1:,}. Try a lower learning rate, "
                f"such as --set fit.learning_rate={learner.rate() / 10:.2g}."
            )
        steps = np.arange(step, step + chunk.steps)
        rates = learner.rates(steps) if learner.rates else np.full(len(steps), learner.rate())
        self.tally.add(chunk, losses, outputs, rates)

    def logs(self) -> Scores:
        penalty = sum(map(float, self.loss.penalties()))
        scores = self._score(*self.tally.recent())
        return {"loss": self.tally.mean_loss(), **scores, **({"penalty": penalty} if penalty else {})}

    def validate(self, epoch: int) -> Scores:
        if not self._validate:
            return {}
        with self.learner.final_weights():
            return self._validate()

    def end_epoch(self, epoch: int, step: int, logs: dict[str, Any]) -> None:
        row = {"epoch": epoch + 1, "step": step, **_numbers(logs), "learning_rate": float(self.tally.rates[-1][-1])}
        self.tally.close_epoch(row, step, self.learner.total_steps)

    def last_logs(self) -> Scores:
        last = self.tally.history[-1] if self.tally.history else {}
        return {key: value for key, value in last.items() if key not in ("epoch", "step")}
