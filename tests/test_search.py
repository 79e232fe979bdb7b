import csv
import os
import pickle
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from importlib import util
from pathlib import Path

import numpy as np
import pytest
import trustme
from conftest import need, python, same_weights
from sklearn.model_selection import RandomizedSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import zoo
from zoo.config.loading import load_recipe
from zoo.estimator import ZooClassifier, ZooRegressor
from zoo.search.space import space_of
from zoo.search.study import Plan, Study

QUICK = ["digits", "--set", "model.builder=mlp", "--set", "fit.epochs=2", "--set", "fit.augment=false"]
RATES = ["--space", "fit.learning_rate=1e-4:0.1:log"]
EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": "a repeated row changes the batches and the scaling",
    "check_methods_subset_invariance": "float32 sums differ in the seventh digit between batch sizes",
}


@parametrize_with_checks(
    [kind(0, epochs=12, learning_rate=0.1, dropout=0.0) for kind in (ZooClassifier, ZooRegressor)],
    expected_failed_checks=lambda _: EXCEPTIONS,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_classifier_works_in_pipelines_and_searches_with_text_labels(digits):
    x, y = digits[0].reshape(-1, 64), np.array(list("jihgfedcba"))[digits[1]]
    estimator = ZooClassifier(1, 32, epochs=4, early_stopping=True, random_state=0)
    assert cross_val_score(make_pipeline(MinMaxScaler(), estimator), x, y, cv=2).min() > 0.8
    search = RandomizedSearchCV(estimator, {"learning_rate": [1e-6, 0.01]}, n_iter=2, cv=2, n_jobs=2).fit(x, y)
    assert search.best_params_ == {"learning_rate": 0.01}
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict_proba(x), search.predict_proba(x))
    assert ZooClassifier(recipe="digits", epochs=3).fit(x, y).score(x, y) > 0.9


def test_sample_weights_count():
    x, y = np.zeros((200, 1)), np.arange(200) % 2
    estimator = ZooClassifier(0, epochs=40, learning_rate=0.1, random_state=0).fit(x, y, sample_weight=1 + 8 * y)
    assert estimator.predict_proba(x)[0, 1] == pytest.approx(0.9, abs=0.03)


def trials(folder):
    with Path(folder, "trials.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_grid_ends_with_a_table_plots_and_the_best_run_and_a_diverged_trial_fails_alone(command):
    space = ["--space", "fit.learning_rate=1e-6,0.01,1e30", "--sampler", "grid", "--folds", 2]
    status, out, _ = command("search", *QUICK, *space, "--workers", 1, "--out", "study")
    rows = trials("study")
    assert status == 0 and [(row["fit.learning_rate"], row["state"]) for row in rows] == [
        ("0.01", "finished"),
        ("1e-06", "finished"),
        ("1e+30", "failed"),
    ]
    assert "NaN" in rows[2]["error"] and "test accuracy" in out and Path("study/settings.png").exists()
    assert same_weights(zoo.train("study/best.toml").model, zoo.load("study/best"))
    assert (
        "folds was 2 and is now 3"
        in command("search", *QUICK, *space[:-1], 3, "--out", "study", "--resume", "--workers", 1)[2]
    )


def test_bad_trials_are_pruned(command):
    space = ["--space", "fit.learning_rate=0.01,0.011,0.012,0.013,0.014,1e-6", "--sampler", "grid"]
    command("search", *QUICK, *space, "--workers", 1, "--out", "study")
    assert [row["state"] for row in trials("study")] == ["finished"] * 5 + ["pruned"]


@pytest.mark.parametrize("key", ["data.group", "data.time"])
def test_folds_respect_groups_and_time_and_never_hold_the_test_set(key):
    Path("data.csv").write_text("when,x,y\n" + "".join(f"{n // 4},{n % 7},{n % 2}\n" for n in range(200)))
    recipe = load_recipe("table", {"data.source": "data.csv", key: "when"})
    folds = Study(recipe, space_of(recipe), Plan(folds=3))._first_folds
    assert len({row for fold in folds for each in (fold.train, fold.validation) for row in each.rows}) == 160
    for fold in folds:
        assert not len(fold.test) and not set(fold.train.rows // 4) & set(fold.validation.rows // 4)
        assert key == "data.group" or fold.train.rows.max() < fold.validation.rows.min()


@pytest.mark.parametrize("name", ["table", "images", "finetune"])
def test_the_recipes_for_users_data_come_with_ranges(name):
    assert len(space_of(load_recipe(name)).dimensions) == 4


def test_another_builder_keeps_only_the_ranges_that_are_not_the_old_ones_options():
    space = space_of(load_recipe("table", {"model.builder": "small_cnn"}))
    assert list(space.dimensions) == ["fit.learning_rate", "fit.optimizer.weight_decay"]


@pytest.mark.parametrize(
    ("space", "words"),
    [
        ("fit.learning_rat=1:2", "Did you mean"),
        ("fit.epochs=5:2", "is empty"),
        ("fit.epochs=[]", "no choices"),
        ("data.test=0:0.5", "cannot be searched"),
    ],
)
def test_a_bad_space_is_refused_before_the_first_trial(command, space, words):
    status, _, said = command("search", "digits", "--space", space)
    assert status == 2 and words in said and not Path("runs").exists()


def test_a_missing_extra_gets_its_install_command(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert 'pip install ".[search]"' in command("search", *QUICK, *RATES)[2]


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


def test_a_killed_search_on_local_workers_resumes_with_every_trial_once():
    Path("mine.py").write_text("""
import keras, zoo
@zoo.register_model("mine")
def mine(spec, *, width: int = 4):
    inputs, x = zoo.scaled_input(spec)
    return keras.Model(inputs, zoo.head(keras.layers.Dense(width)(keras.layers.Flatten()(x)), spec))
""")
    arguments = [
        "zoo",
        "search",
        *QUICK,
        "--set=model.builder=mine",
        "--plugin=mine.py",
        "--space=model.width=2:20",
        "--trials=6",
        "--workers=2",
    ]
    with started(*arguments, stderr=subprocess.PIPE) as process:
        until_trial(process, 2)
    assert python("-m", *arguments, "--resume").returncode == 0
    assert sorted(int(row["trial"]) for row in trials("runs/digits-search") if row["state"] != "failed") == [
        1,
        2,
        3,
        4,
        5,
        6,
    ]


@pytest.fixture
def free_address():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{listener.getsockname()[1]}"


LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def cluster(address, *options):
    """Start a scheduler, and yield a function that starts a worker in a folder of its own."""
    protocol, _, port = address.split(":")
    options = [*LOOPBACK, "--protocol", protocol, *options]
    with ExitStack() as stack:
        stack.enter_context(started("dask", "scheduler", *options, "--port", port, stderr=subprocess.DEVNULL))

        def worker(folder, **environment):
            Path(folder).mkdir(exist_ok=True)
            arguments = ["dask", "worker", address, *options, "--nthreads", 1, "--no-nanny"]
            log = stack.enter_context(Path(f"{folder}.log").open("w"))
            process = stack.enter_context(started(*arguments, cwd=folder, env=os.environ | environment, stderr=log))
            while "Registered to" not in Path(log.name).read_text() and process.poll() is None:
                time.sleep(0.1)
            return process

        yield worker


def test_a_cluster_with_tls_serves_only_a_client_with_a_certificate(free_address):
    authority, address = trustme.CA(), free_address.replace("tcp", "tls")
    issued, (ca, cert, key) = authority.issue_cert("127.0.0.1"), (str(Path(name).absolute()) for name in "abc")
    for content, path in ((authority.cert_pem, ca), (issued.cert_chain_pems[0], cert), (issued.private_key_pem, key)):
        content.write_to_path(path)
    settings = {"CA_FILE": ca, "CLIENT__CERT": cert, "CLIENT__KEY": key}
    settings = {f"DASK_DISTRIBUTED__COMM__TLS__{name}": path for name, path in settings.items()}
    search = ["-m", "zoo", "search", *QUICK, *RATES, "--trials", 1, "--scheduler", address]
    with cluster(address, "--tls-ca-file", ca, "--tls-cert", cert, "--tls-key", key) as worker:
        worker("one")
        trusted, stranger = python(*search, **settings), python(*search)
    assert trusted.returncode == 0, trusted.stderr
    assert (stranger.returncode, stranger.stderr.count("\n")) == (2, 1), stranger.stderr


def test_a_cluster_finishes_a_search_after_losing_a_worker_and_returns_members(free_address, command):
    with cluster(free_address) as worker, ExitStack() as stack:
        workers = [worker(name, ZOO_DATA="nowhere") for name in ("one", "two")]
        search = stack.enter_context(
            started(
                "zoo",
                "search",
                *QUICK,
                *RATES,
                "--trials",
                8,
                "--scheduler",
                free_address,
                "--out",
                "study",
                stderr=subprocess.PIPE,
            )
        )
        until_trial(search, 2)
        time.sleep(0.1)
        workers[0].kill()
        assert search.stderr.read().count("trial ") == 6 and search.wait() == 0
        assert sorted(int(row["trial"]) for row in trials("study") if row["state"] != "failed") == list(range(1, 9))
        run = zoo.train(
            "digits",
            overrides={"model.builder": "ensemble", "model.members": 2, "fit.epochs": 1},
            scheduler=free_address,
        )
        assert zoo.load(run.path / "members/2") and not any(Path("two").iterdir())
        Path("old/zoo_keras-0.0.1.dist-info").mkdir(parents=True)
        Path("old/zoo_keras-0.0.1.dist-info/METADATA").write_text("Name: zoo-keras\nVersion: 0.0.1\n")
        worker("old")
        assert (
            "the zoo on the worker tcp://127.0.0.1:"
            in command("search", *QUICK, *RATES, "--scheduler", free_address)[2]
        )


def test_an_unreachable_scheduler_is_an_error(free_address, command, monkeypatch):
    monkeypatch.setattr("zoo.parallel.cluster.CONNECT_SECONDS", 0.5)
    status, _, said = command("search", *QUICK, *RATES, "--scheduler", free_address)
    assert status == 2 and "no Dask scheduler answers" in said


def test_jax_trains_and_its_runs_are_whole():
    need(util.find_spec("jax"), 'needs JAX: pip install ".[jax]"')
    program = """
import keras, zoo
from zoo.config.loading import load_recipe
from zoo.training.reading import dataset_for, source_for
from zoo.training.trainer import Trainer

run = zoo.train("digits", overrides={"fit.epochs": 3, "model.dropout": 0.1}, out="run")
print(keras.backend.backend(), run.metrics["test"]["accuracy"] > 0.9, run.card.missing)
for overrides in (
    {"model.builder": "mlp", "fit.augment": False, "fit.steps": 1500, "fit.prune": True, "model.l2": 1e-4},
    {"model": {"builder": "transfer", "source": "run"}, "stages": [{"freeze": 2}, {"backbone_rate": 0.1}]},
    {"model": {"builder": "two_tower", "tower": "small_cnn"}, "fit.augment": False},
    {"model.filters": [4], "fit.shards": 2},
):
    recipe = load_recipe("digits", {"fit.epochs": 3} | overrides)
    trainer = Trainer(recipe, dataset_for(recipe, source_for(recipe)))
    trainer.run()
    print(trainer.record.history[-1]["loss"] < trainer.record.history[0]["loss"])
"""
    done = python("-c", program, KERAS_BACKEND="jax")
    assert done.stdout == "jax True {}\nTrue\nTrue\nTrue\nTrue\n", done.stderr
