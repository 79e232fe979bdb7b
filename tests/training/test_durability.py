import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import keras
import numpy as np
import pytest
from conftest import ROOT, python, same_weights

import zoo
from zoo.formats import writers
from zoo.runs import checkpoints

STAGED = {
    "model.builder": "mlp",
    "model.dropout": 0.2,
    "model.batch_norm": True,
    "fit.epochs": 3,
    "stages": [
        {"learning_rate": "auto", "average_weights": 0.9, "prune": {"sparsity": 0.5}},
        {"schedule": {"name": "plateau", "patience": 1}, "early_stopping": {"every": 8, "patience": 50}},
    ],
}


class Signal(keras.callbacks.Callback):
    """Sends this process a signal at its nth step."""

    def __init__(self, *steps):
        self.countdown = iter([step in steps for step in range(1, 999)]).__next__

    def on_train_batch_end(self, batch, logs):
        if self.countdown():
            os.kill(os.getpid(), signal.SIGTERM)


def stopped(step, **arguments):
    with pytest.raises(KeyboardInterrupt, match="zoo train run --out run --resume"):
        zoo.train("digits", overrides=STAGED, out="run", resume=True, callbacks=[Signal(step)], **arguments)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return zoo.train("digits", overrides=STAGED, out=tmp_path_factory.mktemp("whole"), verbose=False)


def assert_resumes_to(whole):
    run = zoo.train("run", out="run", resume=True)
    assert same_weights(run.model, whole.model) and run.history == whole.history and run.metrics == whole.metrics


def test_a_run_that_is_stopped_again_and_again_ends_bit_for_bit_the_same(whole, capsys):
    for step in (10, 11, 42, 30):  # In an epoch, at its end, at the stage's end, in the next stage.
        stopped(step)
    with pytest.raises(zoo.ZooError, match="unfinished run"):
        zoo.load("run")
    assert_resumes_to(whole)
    assert "stage 2, step 30" in capsys.readouterr().err
    written = Path("run/card.json").stat().st_mtime_ns
    zoo.train("run", out="run", resume=True)
    assert "finished already" in capsys.readouterr().err and Path("run/card.json").stat().st_mtime_ns == written


def test_a_cut_off_checkpoint_gives_way_to_the_one_before(whole, capsys):
    stopped(10)
    stopped(10)
    last = max(Path("run/.unfinished").glob("checkpoint-*"))
    last.write_bytes(last.read_bytes()[:-100])
    assert_resumes_to(whole)
    assert "stage 1, step 10" in capsys.readouterr().err


def test_resuming_refuses_another_recipe_or_other_data(digits):
    stopped(3, data=digits)
    with pytest.raises(zoo.ZooError, match=r"model\.dropout was 0\.2 and is now 0\.3"):
        zoo.train("digits", data=digits, overrides=STAGED | {"model.dropout": 0.3}, out="run", resume=True)
    with pytest.raises(zoo.ZooError, match="data has changed"):
        zoo.train("digits", data=(digits[0][1:], digits[1][1:]), overrides=STAGED, out="run", resume=True)
    with pytest.raises(zoo.ZooError, match="add --resume"):
        zoo.train("digits", out="run")
    assert list(Path("run/.unfinished").glob("checkpoint-*"))


def test_ctrl_c_stops_in_the_middle_of_a_compiled_epoch():
    np.savez("long.npz", x=np.zeros((60_000, 16, 16), "uint8"), y=np.arange(60_000) % 3)
    arguments = ["digits", "--data", "long.npz", "--set", "checkpoint_seconds=0.1", "--out", "run"]
    with subprocess.Popen(
        [sys.executable, "-m", "zoo.train", *arguments], stderr=subprocess.PIPE, text=True
    ) as process:
        while process.poll() is None and len(list(Path().glob("run/.unfinished/checkpoint-*"))) < 2:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
        assert process.wait() == 130
    assert said.endswith("zoo train run --out run --resume\n") and "epoch 1/" not in said


def test_killed_processes_resume_to_the_same_weights():
    done = python(ROOT / "scripts/kill_test.py", "--kills", 2, "--kinds", "pair", "--workers", 1)
    assert done.returncode == 0 and "2 of 2" in done.stdout, done.stdout + done.stderr


def full_disk(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_full_disk_is_one_clear_error_and_the_run_goes_on_later(whole, command, monkeypatch):
    stopped(10)
    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", lambda path, **_: path.write_bytes(b"half") and full_disk())
        status, _, said = command("train", "run", "--out", "run", "--resume")
    assert status == 2 and said.endswith(
        "error: No space left on device. Free some space; a run then goes on with --resume.\n"
    )
    assert not list(Path("run").rglob(".partial*"))
    assert_resumes_to(whole)


def test_when_an_export_fails_the_model_is_kept_and_the_rest_is_made_later(command, monkeypatch):
    arguments = ["train", "digits", "--set", "model.builder=mlp", "--set", "fit.epochs=1", "--out", "run", "--resume"]
    with monkeypatch.context() as patch:
        patch.setitem(writers.RUN_FORMATS, "onnx", writers.Format("model.onnx", full_disk, full_disk))
        patch.setattr("zoo.report.drawing.Drawing.start", lambda self, folder: self._process.kill())
        out = command(*arguments)[1]
    assert "Not saved: model.onnx" in out and "Not saved: report.html" in out and zoo.load("run")
    monkeypatch.setattr(checkpoints.Checkpoints, "latest", full_disk)  # Training must not begin again.
    assert command(*arguments)[0] == 0 and zoo.Predictor("run") and Path("run/report.html").exists()


def test_a_batch_too_large_for_memory_is_refused_with_the_estimate(command):
    sets = ["--set", "model.filters=[100000]", "--set", "model.hidden=[]", "--set", "fit.batch_size=1000"]
    status, _, said = command("train", "digits", *sets, "--set", "model.top=average", "--set", "model.pools=1")
    assert status == 2 and "on batches of 1,000 needs about 15" in said
