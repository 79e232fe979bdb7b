import json
from pathlib import Path

import keras
import numpy as np
import pytest
from conftest import ROOT, dataset, python, same_weights

import zoo


def test_digits_leaves_a_complete_and_good_run(digits_run):
    files = {path.name for path in digits_run.path.iterdir()}
    assert files >= {"recipe.toml", "card.json", "history.csv", "model.keras", "model.h5", "saved_model", "model.onnx"}
    assert not any(name.startswith(".") for name in files)
    card = json.loads((digits_run.path / "card.json").read_text())
    assert card["format_version"] == 2 and card["metrics"]["test"]["accuracy"] > 0.975
    assert card["data"]["fingerprint"] and card["versions"]["keras"] == keras.__version__
    assert digits_run.history["epoch"] == list(range(1, 21))
    page = (digits_run.path / "report.html").read_text()
    assert {"curves.png", "confusion.png", "samples.png", "augmented.png"} <= files
    assert page.count("data:image/png") == sum(name.endswith(".png") for name in files) and "http" not in page[
        :1000
    ].replace("http-equiv", "")


def test_the_cards_score_is_what_stock_keras_measures(digits_run):
    test = dataset("digits").test
    accuracy = np.mean(digits_run.model.predict(test.x, verbose=0).argmax(axis=1) == test.y)
    assert accuracy == digits_run.metrics["test"]["accuracy"] == zoo.evaluate(digits_run.path)["accuracy"]


def test_all_formats_agree_in_a_program_without_the_zoo(digits_run):
    program = """
import sys, keras, numpy as np, tensorflow as tf
x = np.random.default_rng(0).random((9, 8, 8, 1), "float32") * 16
master = keras.saving.load_model(sys.argv[1] + "/model.keras")(x)
saved = tf.saved_model.load(sys.argv[1] + "/saved_model")
layer = keras.layers.TFSMLayer(sys.argv[1] + "/saved_model")
others = keras.saving.load_model(sys.argv[1] + "/model.h5")(x), saved.serve(x), layer(x)
print(max(np.abs(master - other).max() for other in others) < 1e-5, "zoo" in sys.modules)
"""
    assert python("-c", program, digits_run.path).stdout == "True False\n"


@pytest.mark.parametrize("file", ["", "model.keras", "model.h5"])
def test_a_loaded_model_can_be_compiled_and_trained_on(digits_run, digits, file):
    model = zoo.load(digits_run.path / file)
    model.compile("sgd", "sparse_categorical_crossentropy")
    model.fit(digits[0][:32], digits[1][:32], verbose=0)
    assert not same_weights(model, digits_run.model)


def test_a_runs_recipe_repeats_it(digits_run):
    assert same_weights(zoo.train(digits_run.path / "recipe.toml").model, digits_run.model)


def test_random_layers_are_off_in_every_export():
    @zoo.register_model("test_noisy")
    def noisy(spec):
        inputs, x = zoo.scaled_input(spec)
        x = keras.layers.Flatten()(keras.layers.RandomTranslation(0.3, 0.3)(x))
        return keras.Model(inputs, zoo.head(x, spec))

    assert not zoo.train("digits", overrides={"model.builder": "test_noisy", "fit.epochs": 1}).card.missing


def test_editors_and_type_checkers_see_every_public_name():
    lines = ["import zoo", *(f"reveal_type(zoo.{name})" for name in zoo.__all__)]
    lines += ['zoo.Predictor("mnist_fast").clasify("a.png")', 'zoo.train("digits", seed="one")']
    Path("script.py").write_text("\n".join(lines))
    arguments = ["script.py", "--follow-imports=silent", "--ignore-missing-imports", "--no-site-packages"]
    said = python("-m", "mypy", *arguments, MYPYPATH=str(ROOT)).stdout.splitlines()
    assert sum('Revealed type is "def ' in line for line in said) == len(zoo.__all__) >= 20
    assert sum(" error: " in line for line in said) == 2 and "Predictor" in dir(zoo)
