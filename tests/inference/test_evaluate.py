import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import write_table
from PIL import Image

import zoo


def test_evaluate_takes_new_arrays_in_another_range(digits_run, digits):
    np.savez("new.npz", x=digits[0].reshape(-1, 64) / 16, y=digits[1].astype(str))
    assert zoo.evaluate(digits_run.path, "new.npz")["accuracy"] > 0.99


@pytest.fixture(scope="module")
def noise_run(tmp_path_factory):
    """It has learned coin tosses by heart."""
    home, rng = tmp_path_factory.mktemp("noise"), np.random.default_rng(0)
    columns = {f"x{n}": rng.normal(size=300).round(2) for n in range(20)} | {"y": rng.choice(["cat", "dog"], 300)}
    return zoo.train("table", data=write_table(home / "data.csv", columns), out=home / "run", verbose=False)


def test_what_the_model_trained_on_is_left_out_of_any_copy_of_its_data(noise_run, command):
    header, *rows = (noise_run.path.parent / "data.csv").read_text().splitlines()
    Path("copy.csv").write_bytes("\r\n".join([header, *rows[::-1], "0," * 20 + "cat"]).encode())
    status, out, said = command("evaluate", noise_run.path, "--data", "copy.csv")
    assert status == 0 and "Left out 240 examples" in said and "Scoring 61 examples" in said
    assert float(out.split()[1]) < 0.65 and "no better than a constant guess" in noise_run.card.notes[-1]


@pytest.mark.parametrize("recipe", [None, "seed = 7"])
def test_a_missing_or_edited_recipe_changes_no_score(noise_run, recipe):
    shutil.copytree(noise_run.path, "run")
    Path("run/recipe.toml").write_text(recipe) if recipe else Path("run/recipe.toml").unlink()
    found = zoo.evaluate("run", noise_run.path.parent / "data.csv")
    assert found["accuracy"] == noise_run.metrics["test"]["accuracy"]


def test_copies_of_training_photos_are_left_out(photo_run, capsys):
    run, folder = photo_run
    shutil.copytree(folder, "more")
    Image.new("RGB", (24, 24), "red").save("more/=1+1/new.png")
    zoo.evaluate(run.path, "more")
    assert f"Left out {run.card.data.examples['train']} examples" in capsys.readouterr().err
