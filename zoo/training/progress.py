"""A progress bar on a terminal, and plain lines in a log or a notebook."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from zoo._utils.console import is_verbose, say

type Update = Callable[[int, list[dict[str, Any]]], None]
_MOST_EPOCH_LINES = 30
_SECONDS_BETWEEN_LINES = 20


def _figures(row: dict[str, Any]) -> str:
    shown = {key: value for key, value in row.items() if key not in ("epoch", "step", "learning_rate")}
    return "  ".join(f"{key} {value:.4g}" for key, value in shown.items() if isinstance(value, float))


@contextmanager
def progress(title: str, total_steps: int, epochs: int, first_step: int) -> Iterator[Update]:
    """Yields a function to call with the step and the history so far."""
    if not (is_verbose() and sys.stderr.isatty()):
        yield _Lines(title, total_steps, epochs, first_step)
        return
    from rich import progress as bars
    from rich.console import Console

    text = bars.TextColumn("{task.description}", markup=False)
    columns = bars.BarColumn(20), bars.TimeRemainingColumn(elapsed_when_finished=True), text
    with bars.Progress(*columns, console=Console(stderr=True), refresh_per_second=4) as bar:
        task = bar.add_task(title, total=total_steps, completed=first_step)

        def update(step: int, history: list[dict[str, Any]]) -> None:
            row = history[-1] if history else {}
            shown = {key: value for key, value in row.items() if key.startswith("val_")} or row
            bar.update(task, completed=step, description=f"{title}epoch {len(history)}/{epochs}  {_figures(shown)}")

        yield update
        bar.update(task, total=bar.tasks[0].completed)


class _Lines:
    def __init__(self, title: str, total_steps: int, epochs: int, first_step: int) -> None:
        self.title, self.total_steps, self.epochs, self.first_step = title, total_steps, epochs, first_step
        self.began = self.last_line = time.monotonic()
        self.epochs_shown = 0

    def __call__(self, step: int, history: list[dict[str, Any]]) -> None:
        now, epoch = time.monotonic(), len(history)
        stride = 1 if self.epochs <= _MOST_EPOCH_LINES else -(-self.epochs // 10)
        overdue = now - self.last_line > _SECONDS_BETWEEN_LINES
        if epoch > self.epochs_shown and (epoch % stride == 0 or epoch == self.epochs or overdue):
            say(f"{self.title}epoch {epoch}/{self.epochs}  {_figures(history[-1])}  {now - self.began:.1f} s")
            self.epochs_shown, self.last_line = epoch, now
        elif overdue and step > self.first_step:
            left = (now - self.began) * (self.total_steps - step) / (step - self.first_step)
            say(f"{self.title}step {step:,}/{self.total_steps:,}, about {left:.0f} s left")
            self.last_line = now
