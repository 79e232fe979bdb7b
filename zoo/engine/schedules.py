"""The learning rate of each step. It is worked out in NumPy and handed to the compiled loop with the batch."""

from dataclasses import dataclass

import numpy as np

from zoo.config.fit import Schedule


@dataclass(frozen=True)
class Rates:
    schedule: Schedule
    rate: float
    steps_per_epoch: int
    total_steps: int

    def _in_steps(self, length: float) -> float:
        return length * {"steps": 1, "epochs": self.steps_per_epoch, "share": self.total_steps}[self.schedule.unit]

    def __call__(self, steps: np.ndarray) -> np.ndarray:
        warmup = min(self._in_steps(self.schedule.warmup), self.total_steps)
        rise = np.minimum((steps + 1) / max(warmup, 1), 1)
        return self.rate * rise * self._decay(steps, warmup)

    def _decay(self, steps: np.ndarray, warmup: float) -> np.ndarray:
        schedule = self.schedule
        length = self._in_steps(schedule.length) if schedule.length else max(self.total_steps - warmup, 1)
        progress = np.maximum(steps - warmup, 0) / length
        if schedule.name == "exponential":
            # One stair as long as the stage would never fall, so by default there are four.
            if schedule.staircase and not schedule.length:
                return schedule.decay ** (np.floor(progress * 4) / 3)
            return schedule.decay ** (np.floor(progress) if schedule.staircase else progress)
        if schedule.name == "power":
            return (1 + progress) ** -schedule.power
        if schedule.name == "cosine":
            return schedule.floor + (1 - schedule.floor) * (1 + np.cos(np.pi * np.minimum(progress, 1))) / 2
        if schedule.name == "piecewise":
            boundaries = [self._in_steps(each) for each in schedule.boundaries]
            boundaries = boundaries or [self.total_steps * 0.5, self.total_steps * 0.75]
            factors = schedule.factors or [0.1 ** (index + 1) for index in range(len(boundaries))]
            return np.array([1, *factors])[np.searchsorted(boundaries, steps, side="right")]
        return np.ones(len(steps))


def follows_the_step(schedule: Schedule) -> bool:
    """Whether the rate is set anew for each step, which would undo any change that a callback made."""
    return schedule.name not in ("constant", "plateau") or schedule.warmup > 0
