"""This process's environment, and running one of the zoo's modules in another."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set, inside the block, those of the variables that the user has not set."""
    added = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def start_module(module: str, *arguments: str, **variables: str) -> subprocess.Popen[str]:
    """It finds the same packages as this process, and is out of reach of Ctrl-C, which is ours to handle."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))} | variables,
        start_new_session=True,
    )


def failure_of(process: subprocess.Popen[str]) -> str | None:
    """Wait for the process. If it failed, the last thing that it said."""
    errors = process.communicate()[1].strip()
    return (errors.rpartition("\n")[2] or "its process was killed") if process.returncode else None
