import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from conftest import python

from zoo.runs.claiming import claimed
from zoo.runs.folder import new_folder


def test_a_read_only_folder_is_refused_before_training():
    Path("locked").mkdir(mode=0o555)
    # Root may write anywhere, so it first gives that right up.
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    done = subprocess.run(
        [*as_user, sys.executable, "-m", "zoo.train", "digits", "--out", "locked/run"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (2, "error: Permission denied: locked/run.\n")


def test_a_folder_has_one_writer_and_runs_started_together_get_their_own():
    with claimed(Path("run")):
        assert "another process is writing" in python("-m", "zoo.train", "digits", "--out", "run", "--resume").stderr
    with ThreadPoolExecutor(20) as pool:
        assert len(set(pool.map(new_folder, ["digits"] * 20))) == 20


def test_a_recipes_name_cannot_lead_out_of_the_runs_folder():
    from zoo.config.loading import load_recipe

    assert (
        new_folder(load_recipe("digits", {"name": "../../elsewhere"}).name).resolve().parent == Path("runs").resolve()
    )


def test_the_lock_goes_where_an_open_file_cannot_be_deleted(monkeypatch):
    """As on Windows."""
    unlink = Path.unlink

    def unless_open(path, **options):
        if str(path.absolute()) in (file.path for file in psutil.Process().open_files()):
            raise PermissionError(13, "in use")
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", unless_open)
    with claimed(Path("run")):
        pass
    assert not any(Path("run").iterdir())
