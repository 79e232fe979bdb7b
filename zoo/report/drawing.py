"""Drawing a run's report in a process of its own, which loads matplotlib while the run loads Keras and trains."""

import json
from pathlib import Path
from typing import Self

from zoo.processes import failure_of, start_module


class Drawing:
    def __enter__(self) -> Self:
        self._process = start_module("zoo.report", MPLBACKEND="agg")
        return self

    def start(self, folder: Path) -> None:
        assert self._process.stdin
        if self._process.poll() is None:
            print(json.dumps(str(folder.absolute())), file=self._process.stdin, flush=True)

    def wait(self) -> str | None:
        """Why the report failed, if it did."""
        return failure_of(self._process)

    def __exit__(self, *_exception: object) -> None:
        with self._process:
            self._process.kill()


class PageAlone:
    """For a run with nothing to plot, which needs neither matplotlib nor a process."""

    def start(self, folder: Path) -> None:
        from zoo.report.page import write_report

        write_report(folder, None)

    def wait(self) -> None:
        pass
