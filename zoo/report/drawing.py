"""Drawing a run's report in a process of its own, which loads matplotlib while the run loads Keras and trains."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Self


class Drawing:
    def __enter__(self) -> Self:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "zoo.report"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "MPLBACKEND": "agg"},
            start_new_session=True,  # Ctrl-C is for the training process to handle.
        )
        return self

    def start(self, folder: Path) -> None:
        assert self._process.stdin
        if self._process.poll() is None:
            print(json.dumps(str(folder.absolute())), file=self._process.stdin, flush=True)

    def wait(self) -> str | None:
        """Why the report failed, if it did."""
        errors = self._process.communicate()[1].strip()
        return (
            (errors.rpartition("\n")[2] or "the drawing process was killed")
            if self._process.returncode
            else None
        )

    def __exit__(self, *_exception: object) -> None:
        with self._process:
            self._process.kill()
