"""One run on several devices and in several processes, against the same run on one."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import keras
import numpy as np
import pytest
import worker
from conftest import python, same_weights

import zoo
from zoo.parallel import addresses


def free_addresses(count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]


def together(*commands):
    """Run each as one worker, in a folder of its own. Returns each one's status and standard error."""
    cluster, started = {"worker": free_addresses(len(commands))}, []
    for index, command in enumerate(commands):
        Path(f"machine{index}").mkdir(exist_ok=True)
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        environment = os.environ | {"TF_CONFIG": config, "TF_CPP_MIN_LOG_LEVEL": "3"}
        options = {"cwd": f"machine{index}", "env": environment, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([sys.executable, *command], **options))
    try:
        errors = [process.communicate(timeout=240)[1] for process in started]
    finally:
        for process in started:
            process.kill()
    return [process.returncode for process in started], errors


def arrays(path):
    return list(np.load(path).values())


def assert_near(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=1e-4)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    run = worker.recipe_run(tmp_path_factory.mktemp("alone") / "run", verbose=False)
    assert run.card.data.examples["train"] == 97 and len(run.history["loss"]) < 40
    return run, worker.own_model(fit=keras.Model.fit, verbose=0)


def assert_same_run(folder, expected):
    run = zoo.Run(folder)
    assert_near(run.model.get_weights(), expected.model.get_weights())
    assert_near(
        [run.history[name] for name in ("step", "loss", "val_loss")],
        [expected.history[name] for name in ("step", "loss", "val_loss")],
    )
    assert not run.card.missing and {path.name for path in run.path.iterdir()} == {
        path.name for path in expected.path.iterdir()
    }
    return run


def test_two_logical_devices_give_one_devices_weights(alone):
    done = python(worker.__file__, "recipe", "own", DEVICES="2")
    assert done.returncode == 0 and "as 2 logical devices" in done.stderr, done.stderr
    assert assert_same_run("run", alone[0]).card.hardware["devices"] == 2
    assert_near(arrays("own-0.npz"), alone[1])


def test_three_workers_give_one_devices_weights_and_only_the_chief_writes(alone):
    statuses, errors = together(*[[worker.__file__, "recipe", "own"]] * 3)
    assert statuses == [0, 0, 0], errors
    assert assert_same_run("machine0/run", alone[0]).card.hardware["workers"] == 3
    assert sorted(path.name for path in Path("machine2").iterdir()) == ["own-2.npz", "recipe-2.npz"]
    assert [arrays(f"machine{index}/recipe-{index}.npz")[0][0] for index in range(3)] == [30, 33, 34]
    for index in range(3):
        assert_near(arrays(f"machine{index}/own-{index}.npz"), alone[1])


def test_a_killed_worker_stops_the_other_and_resuming_gives_the_uninterrupted_weights():
    statuses, errors = together(*[[worker.__file__, "whole", "kill-broken"]] * 2)
    assert statuses == [1, -9] and "another worker has stopped" in errors[0].splitlines()[-1], errors
    assert time.time() - max(path.stat().st_mtime for path in Path("machine0/broken").rglob("*.npz")) < 60
    statuses, errors = together(*[[worker.__file__, "broken+"]] * 2)
    assert statuses == [0, 0] and all("Going on from stage 1, step " in each for each in errors), errors
    assert same_weights(zoo.Run("machine0/broken").model, zoo.Run("machine0/whole").model)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (["--seed", "2"], '"seed" is 2 on worker 1, but 0 on the chief'),
        (["--data", "../other.npz"], "the data's fingerprint is"),
    ],
)
def test_workers_that_differ_are_refused_with_the_difference_named(change, named):
    np.savez("data.npz", x=worker.X, y=worker.LABELS)
    np.savez("other.npz", x=worker.X + 1, y=worker.LABELS)
    command = ["-m", "zoo.train", "table", "--data", "../data.npz"]
    statuses, errors = together(command, [*command, *change])
    assert statuses == [2, 2] and not list(Path().glob("machine*/runs/*"))
    assert all(named in each.splitlines()[-1] and "Traceback" not in each for each in errors), errors


def test_workers_of_other_versions_are_refused():
    join = "import zoo; zoo.train('digits')"
    older = f"from zoo._utils import machine as m; v = m.versions(); m.versions = lambda: v | dict(keras='3.0'); {join}"
    statuses, errors = together(["-c", join], ["-c", older])
    assert statuses == [1, 1] and all("the version of keras is 3.0 on worker 1" in each for each in errors), errors


def test_slurms_tasks_become_the_workers(monkeypatch):
    step = {"NUM_TASKS": "3", "NODELIST": "node[01-02]", "TASKS_PER_NODE": "2,1"}
    for name, value in ({f"STEP_{key}": value for key, value in step.items()} | {"PROCID": "2", "JOB_ID": "7"}).items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    found = addresses.resolver()
    assert addresses.is_worker() and (found.task_type, found.task_id) == ("worker", 2)
    assert found.cluster_spec().as_dict() == {"worker": ["node01:20448", "node01:20449", "node02:20448"]}


@pytest.mark.parametrize(
    ("config", "arguments", "message"),
    [
        ("{", (), "TF_CONFIG should name"),
        (
            '{"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "worker", "index": 2}}',
            (),
            "TF_CONFIG should name",
        ),
        (
            '{"cluster": {"worker": ["127.0.0.1:1", "127.0.0.1:2"]}, "task": {"type": "worker", "index": 0}}',
            (),
            "zoo.join_workers()",
        ),
        ("", ("--devices", "none"), 'a number from 1, or "all"'),
        ("", ("--devices", "64"), "64 devices were asked for"),
    ],
)
def test_a_wrong_start_gets_one_clear_error(config, arguments, message, command, monkeypatch):
    keras.ops.zeros(1)
    monkeypatch.setenv("TF_CONFIG", config)
    status, _, errors = command("train", "digits", *arguments)
    assert status == 2 and message in errors.splitlines()[-1]
