"""A run's checkpoints. The last two are kept, so that a damaged one costs only the time between them."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from zoo._utils.bundles import read_bundle, write_bundle
from zoo._utils.console import say
from zoo._utils.names import CHECKPOINTS
from zoo.errors import ZooError

_MOST_TIME_SHARE = 0.01


class Checkpoints:
    def __init__(self, folder: Path, seconds: float) -> None:
        self.folder, self.seconds = folder, seconds
        self._due = time.monotonic() + seconds

    def _files(self) -> list[Path]:
        return sorted(self.folder.glob(CHECKPOINTS))

    def latest(self) -> dict[str, Any] | None:
        for path in reversed(self._files()):
            try:
                return read_bundle(path)
            except ZooError as error:
                say(f"{error} Going back to the checkpoint before it.")
                path.unlink()
        return None

    def save(self, state: dict[str, Any]) -> None:
        began, older = time.monotonic(), self._files()
        number = int(older[-1].stem.removeprefix("checkpoint-")) + 1 if older else 1
        write_bundle(self.folder / f"checkpoint-{number:08}.npz", state)
        for path in older[:-1]:
            path.unlink()
        now = time.monotonic()
        self._due = now + max(self.seconds, (now - began) / _MOST_TIME_SHARE)

    def save_if_due(self, state: Callable[[], dict[str, Any]]) -> None:
        if time.monotonic() >= self._due:
            self.save(state())
