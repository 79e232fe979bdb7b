"""Running one of the zoo's modules in a process of its own."""

import os
import subprocess
import sys


def start_module(module: str, *arguments: str, **environment: str) -> subprocess.Popen[str]:
    """It finds the same packages as this process, and is out of reach of Ctrl-C, which is ours to handle."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))} | environment,
        start_new_session=True,
    )


def failure_of(process: subprocess.Popen[str]) -> str | None:
    """Wait for the process. If it failed, the last thing that it said."""
    errors = process.communicate()[1].strip()
    return (errors.rpartition("\n")[2] or "its process was killed") if process.returncode else None
