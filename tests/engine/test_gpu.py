"""What can be known of a GPU run without a GPU."""

from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from conftest import trained
from tensorflow.python.framework import config, kernels

from zoo._utils import machine
from zoo._utils.libraries import tf
from zoo.engine.backends import on_tensorflow
from zoo.parallel.executors import LocalExecutor


@pytest.fixture
def two_cards(monkeypatch):
    Path("nvidia-smi").write_text("#!/bin/sh\necho GPU-a\necho GPU-b\n")
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=":")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this TensorFlow has no GPU kernels to look up")
def test_pixels_go_to_a_gpu_in_a_type_that_it_can_gather_and_train_the_same_weights(monkeypatch):
    on_the_cpu = trained(fit__steps=3).model.get_weights()
    monkeypatch.setattr(on_tensorflow, "on_cpu", lambda: False)
    monkeypatch.setattr(on_tensorflow, "gpu_has_bfloat16", lambda: False)
    found = kernels.get_registered_kernels_for_op("GatherV2").kernel
    constraints = (each for kernel in found if kernel.device_type == "GPU" for each in kernel.constraint)
    types = {kind for each in constraints if each.name == "Tparams" for kind in each.allowed_values.list.type}
    assert on_tensorflow.to_device(np.zeros((3, 2), "uint8")).dtype.as_datatype_enum in types
    np.testing.assert_allclose(trained(fit__steps=3).model.get_weights()[0], on_the_cpu[0], atol=0.02)


def test_determinism_is_on_while_a_gpu_trains_and_only_then(monkeypatch):
    monkeypatch.setattr(on_tensorflow, "on_cpu", lambda: False)
    with on_tensorflow.repeatable():
        assert config.is_op_determinism_enabled()
    assert not config.is_op_determinism_enabled()


@pytest.mark.skipif(not on_tensorflow.on_cpu(), reason="this machine's GPU is usable")
def test_a_run_says_what_it_trains_on_and_that_a_card_was_passed_over(two_cards, command):
    errors = command("train", "digits", "--set", "fit.steps=2")[2]
    assert "Device: CPU" in errors and "NVIDIA card, but tensorflow cannot use it" in errors and ".[gpu]" in errors


def test_local_workers_get_a_card_each(two_cards):
    def card(_shared):
        import os
        import time

        time.sleep(1)
        return os.environ["CUDA_VISIBLE_DEVICES"]

    executor = LocalExecutor(2)
    jobs = [executor.submit(card, executor.share(None)) for _ in range(4)]
    assert {job.result() for job in jobs} == {"GPU-a", "GPU-b"}
    executor.close()


def test_a_gpu_build_of_onnx_runtime_is_recorded(monkeypatch):
    installed = metadata.distributions
    renamed = {"onnxruntime": "absent", "onnxruntime-gpu": "onnxruntime"}
    monkeypatch.setattr(metadata, "distributions", lambda name: installed(name=renamed.get(name, name)))
    assert machine.versions()["onnxruntime"] == __import__("onnxruntime").__version__
