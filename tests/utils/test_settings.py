import sys
from pathlib import Path

import pytest
from conftest import python, same_weights

import zoo
from zoo._utils import machine
from zoo._utils.console import quoted


def test_real_errors_from_native_code_still_show(capfd):
    import os

    from zoo._utils.libraries import without_native_noise

    with without_native_noise():
        os.write(2, b"I0000 00:00 port.cc] oneDNN is on\nF0000 00:00 guard.cc] this machine has no AVX\n")
    assert capfd.readouterr().err == "F0000 00:00 guard.cc] this machine has no AVX\n"


def test_other_peoples_settings_change_no_run_and_are_left_as_they_were(digits_run):
    Path("home/.keras").mkdir(parents=True)
    Path("home/.keras/keras.json").write_text('{"backend": "torch", "image_data_format": "channels_first"}')
    program = """
import os, matplotlib, PIL.Image
for name in ("KERAS_BACKEND", "ORT_DISABLE_TELEMETRY", "ZOO_CACHE"):
    os.environ.pop(name, None)
before = PIL.Image.MAX_IMAGE_PIXELS, matplotlib.rcParams.find_all("axes|font")
import zoo, zoo.report.plots
from zoo._utils.libraries import keras
keras.config.set_dtype_policy("mixed_float16")
run = zoo.train("digits", out="run")
zoo.Predictor("run").predict(PIL.Image.new("L", (9, 9)))
print(before == (PIL.Image.MAX_IMAGE_PIXELS, matplotlib.rcParams.find_all("axes|font")), run.card.missing)
print(keras.config.image_data_format(), keras.config.dtype_policy().name)
"""
    done = python("-c", program, HOME=str(Path("home").absolute()), MPLCONFIGDIR="fonts")
    assert done.stdout == "True {}\nchannels_first mixed_float16\n", done.stderr
    assert same_weights(zoo.load("run"), digits_run.model) and "digits: test accuracy" in done.stderr
    assert [path.name for path in Path("home").rglob("*") if path.is_file()] == ["keras.json"]  # No device id.


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "50000 100000", "memory.max": "1000000"},
        {
            "cpu/cpu.cfs_quota_us": "100000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "1000000",
        },
    ],
)
def test_a_containers_limits_are_seen(files, monkeypatch, tmp_path):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    assert (machine.cores(), machine.memory()) == (1, 1_000_000)


def test_a_resume_command_is_quoted_for_windows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert (quoted(r"runs\digits"), quoted(r"my runs\a")) == (r"runs\digits", r'"my runs\a"')
