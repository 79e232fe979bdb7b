import csv
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

QUICK = ["digits", "--set", "model.builder=mlp", "--set", "fit.epochs=2", "--set", "fit.augment=false"]


RATES = ["--space", "fit.learning_rate=1e-4:0.1:log"]


def trials(folder):
    with Path(folder, "trials.csv").open() as file:
        return list(csv.DictReader(file))


@contextmanager
def started(*arguments, **options):
    with subprocess.Popen([sys.executable, "-m", *map(str, arguments)], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def until_trial(process, count):
    for line in process.stderr:
        if (count := count - line.startswith("trial")) == 0:
            return
    pytest.fail("the search ended early")
