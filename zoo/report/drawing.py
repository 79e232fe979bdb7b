"""Drawing a run's report in a process of its own, which loads matplotlib while the run loads Keras and trains."""

import json
import subprocess
from pathlib import Path
from typing import Self

from zoo._utils.processes import failure_of, start_module


class Drawing:
    _process: subprocess.Popen[str] | None = None

    def __enter__(self) -> Self:
        return self

    def load(self) -> None:
        """Start the process, if it has not started. That takes a core for a second."""
        self._process = self._process or start_module("zoo.report", MPLBACKEND="agg")

    def start(self, folder: Path) -> None:
        self.load()
        if self._process and self._process.poll() is None:
            print(json.dumps(str(folder.absolute())), file=self._process.stdin, flush=True)

    def wait(self) -> str | None:
        """Why the report failed, if it did."""
        return failure_of(self._process) if self._process else None

    def __exit__(self, *_exception: object) -> None:
        if self._process:
            with self._process:
                self._process.kill()


class PageAlone:
    """For a run with nothing to plot, which needs neither matplotlib nor a process."""

    def start(self, folder: Path) -> None:
        from zoo.report.page import write_report

        write_report(folder, None)

    def wait(self) -> None:
        pass
