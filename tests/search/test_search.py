import subprocess
import sys
from pathlib import Path

import pytest
from conftest import python, same_weights
from searches import QUICK, RATES, started, trials, until_trial

import zoo
from zoo.config.loading import load_recipe
from zoo.search.space import space_of
from zoo.search.study import Plan, Study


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
        ("data.validation=0.01:0.5", "cannot be searched"),
    ],
)
def test_a_bad_space_is_refused_before_the_first_trial(command, space, words):
    status, _, said = command("search", "digits", "--space", space)
    assert status == 2 and words in said and not Path("runs").exists()


def test_a_missing_extra_gets_its_install_command(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert 'pip install ".[search]"' in command("search", *QUICK, *RATES)[2]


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


def test_a_mistaken_train_command_leaves_a_stopped_search_as_it_is(command):
    command("search", *QUICK, *RATES, "--trials", 1, "--workers", 1, "--out", "study")
    before = sorted(Path("study").rglob("*"))
    assert command("train", "table", "--data", "typo.csv", "--out", "study", "--resume")[0] == 2
    assert sorted(Path("study").rglob("*")) == before and len(before) > 10
