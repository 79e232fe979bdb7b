import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT

import zoo
from zoo.config.loading import load_recipe
from zoo.runs.folder import pretrained


@pytest.mark.parametrize("name", pretrained())
def test_a_shipped_model_is_whole_and_credited(name):
    run = zoo.Run(name)
    x = [
        np.random.default_rng(n).random((3, *run.card.input.shape), "float32") * 255
        for n in range(len(run.model.inputs))
    ]
    np.testing.assert_allclose(zoo.Predictor(name).predict(*x), run.model(x if len(x) > 1 else x[0]), atol=1e-4)
    assert {path.name for path in run.path.iterdir()} == {"recipe.toml", "card.json", "model.keras", "model.onnx"}
    assert run.card.data.credit and run.card.checksums.keys() == {"model.keras", "model.onnx"}


def test_the_shipped_models_fit_in_35_mb():
    assert 0 < sum(path.stat().st_size for folder in pretrained().values() for path in folder.iterdir()) < 35e6


@pytest.mark.parametrize(
    ("version", "task", "classes"), [(1, "binary", ["no", "yes"]), (2, "multilabel", ["long", "plain", "warm"])]
)
def test_a_run_of_each_format_opens_whole(version, task, classes):
    run = zoo.Run(ROOT / f"tests/format_{version}")
    rows = [{"length": 1.5, "colour": "red"}, {"length": None, "colour": "blue"}]
    expected = json.loads((run.path / "expected.json").read_text())
    np.testing.assert_allclose(zoo.Predictor(run.path).predict(rows), expected, atol=1e-6)
    for model in (run.model, zoo.load(run.path / "model.h5")):
        np.testing.assert_allclose(model(zoo.prepare(run.path, rows)), expected, atol=1e-6)
    assert (len(run.history), run.card.task, run.card.classes) == (3, task, classes)
    again = zoo.train(run.path / "recipe.toml", data=run.path / "data.csv")
    assert again.card.parameters == run.card.parameters


def test_a_run_of_format_2_is_scored_on_the_rows_that_it_held_out(command):
    _, out, err = command("evaluate", ROOT / "tests/format_2", "--data", ROOT / "tests/format_2/data.csv")
    assert "Scoring 12 examples" in err and "0.7652" in out


def test_a_run_from_a_newer_zoo_says_so():
    shutil.copytree(ROOT / "tests/format_1", "run")
    Path("run/card.json").write_text('{"format_version": 99, "all": "new"}')
    with pytest.raises(zoo.ZooError, match=r"newer zoo.*Upgrade"):
        zoo.Predictor("run")


def test_opening_a_strangers_run_reads_no_path_that_it_names_and_writes_nothing(command):
    shutil.copytree(ROOT / "tests/format_1", "run")
    os.mkfifo("data.csv")  # Whoever opened this would wait for ever.
    before = {path: path.stat().st_mtime_ns for path in Path().rglob("*")}
    assert command("show", "run")[0] == 0 and "give --data" in command("evaluate", "run")[2]
    assert before == {path: path.stat().st_mtime_ns for path in Path().rglob("*")}


def test_the_shipped_models_were_made_by_the_recipes_of_their_names_but_as_the_readme_says():
    others = [name for name, folder in pretrained().items() if load_recipe(folder) != load_recipe(name)]
    assert others == ["mnist_best_ensemble"]
