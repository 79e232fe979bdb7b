import json
from pathlib import Path

import keras
import numpy as np
import pytest
from conftest import dataset, python, same_weights

import zoo

QUICK = ["--set", "model.builder=mlp", "--set", "fit.epochs=2"]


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


def test_the_command_is_quiet_clear_and_never_overwrites():
    Path("runs/digits").mkdir(parents=True)
    Path("runs/digits/mine.txt").write_text("mine")
    done = python("-m", "zoo.train", "digits", *QUICK)
    assert done.returncode == 0 and "test accuracy" in done.stdout and 'zoo.load("runs/digits-2")' in done.stdout
    assert [line.split()[0] for line in done.stderr.splitlines()] == ["Data:", "Task:", "Model:", "epoch", "epoch"]
    refused = python("-m", "zoo", "train", "digits", "--out", "runs/digits")
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1) and "not empty" in refused.stderr
    assert [path.name for path in Path("runs/digits").iterdir()] == ["mine.txt"]


def test_real_errors_from_native_code_still_show(capfd):
    import os

    from zoo._utils.libraries import without_native_noise

    with without_native_noise():
        os.write(2, b"I0000 00:00 port.cc] oneDNN is on\nF0000 00:00 guard.cc] this machine has no AVX\n")
    assert capfd.readouterr().err == "F0000 00:00 guard.cc] this machine has no AVX\n"


@pytest.mark.parametrize(
    "arguments", [["--help"], ["list"], ["train", "digits", "--set", "fit.epoch=1"], ["train", "digit"]]
)
def test_quick_commands_load_no_tensorflow(arguments):
    program = "import sys, zoo.cli; zoo.cli.run(sys.argv[1:]); print({'keras', 'tensorflow'} & set(sys.modules))"
    assert python("-c", program, *arguments).stdout.endswith("set()\n")


def test_a_mistake_leaves_no_folder(command):
    assert command("train", "digits", "--data", "nowhere.npz")[0] == 2
    assert command("train", "digits", "--set", "fit.optimizer.beta=1", "--out", "mine")[0] == 2
    assert not any(Path("runs").iterdir()) and not Path("mine").exists()


def test_list_and_show(command, digits_run):
    listed = command("list")[1]
    assert all(name in listed for name in ("mnist_fast", "deep_cnn", "Pretrained"))
    for name in (digits_run.path, "digits"):
        shown = command("show", name)[1]
        assert 'builder = "fast_cnn"' in shown and "block2_conv" in shown and "151,978 parameters" in shown
    assert digits_run.card.headline in command("show", digits_run.path)[1]


def test_a_plugin_adds_a_builder_and_a_callback(command):
    Path("mine.py").write_text("""
import keras, zoo

@zoo.register_model("test_plugged")
def plugged(spec, *, width: int = 4):
    inputs = keras.Input(spec.input_shape)
    x = keras.layers.Dense(width, activity_regularizer="l2")(keras.layers.Flatten()(inputs))
    return keras.Model(inputs, keras.layers.Dense(spec.outputs, activation="softmax")(x))

@zoo.register_callback("test_shout")
def shout(word: str):
    return keras.callbacks.LambdaCallback(on_train_end=lambda logs: print(word))
""")
    sets = [
        "model.builder=test_plugged",
        "model.width=7",
        "fit.epochs=1",
        'fit.callbacks=[{name="test_shout", word="hey"}]',
    ]
    status, out, _ = command("train", "digits", "--plugin", "mine.py", *(f"--set={each}" for each in sets))
    assert status == 0 and out.startswith("hey") and zoo.Run("runs/digits").card.parameters == 65 * 7 + 80


def test_compare_shows_only_the_settings_that_differ(command, digits_run):
    command("train", "digits", "--set", "fit.epochs=2", "--out", "short")
    status, out, _ = command("compare", digits_run.path, "short")
    assert status == 0 and [line.split() for line in out.splitlines() if line.startswith(("fit", "model", "data"))] == [
        ["fit.epochs", "20", "2"]
    ]
    assert "test accuracy" in out and Path("compare.png").read_bytes().startswith(b"\x89PNG")
    assert "compare-2.png" in command("compare", "short")[1]


def test_rate_plots_the_range_test(command):
    status, out, _ = command("rate", "digits", *QUICK)
    assert status == 0 and "fit.learning_rate=" in out and Path("range_test.png").exists()


def test_evaluate_takes_new_arrays_in_another_range(digits_run, digits):
    np.savez("new.npz", x=digits[0].reshape(-1, 64) / 16, y=digits[1].astype(str))
    assert zoo.evaluate(digits_run.path, "new.npz")["accuracy"] > 0.99


@pytest.mark.parametrize("combine", ["logits", "probabilities"])
def test_an_ensemble_is_its_members_combined(digits, combine):
    overrides = {"model.recipe": "digits", "model.members": 2, "model.combine": combine, "fit.epochs": 1}
    run = zoo.train("mnist_ensemble", overrides=overrides | {"model.member.filters": [4]}, workers=1)
    members, x = [zoo.Run(run.path / "members" / name) for name in "12"], digits[0][:20, ..., None]
    first, second = (np.asarray(member.model(x), float) for member in members)
    expected = (
        (first + second) / 2 if combine == "probabilities" else first * second / (first * second).sum(1, keepdims=True)
    )
    assert not run.card.missing and not np.allclose(first, second, atol=0.01)
    np.testing.assert_allclose(zoo.Predictor(run.path).predict(x), expected, atol=1e-5)
    assert members[0].card.data.splits == members[1].card.data.splits == run.card.data.splits
    assert [member.name for member in run.card.members] == [
        f"{n}: mnist_ensemble_member{n}, seed {n - 1}" for n in (1, 2)
    ]
    assert members[1].card.headlines["test"] in (run.path / "report.html").read_text().partition("Members beside")[2]


def test_an_ensemble_of_runs_is_not_scored_on_what_a_member_trained_on(digits_run, photo_run):
    other = zoo.train("digits", seed=5, overrides={"model.builder": "mlp", "fit.epochs": 1})
    Path("both.toml").write_text(f'[model]\nbuilder = "ensemble"\nruns = ["{digits_run.path}", "{other.path}"]')
    run = zoo.train("both.toml")
    assert run.metrics == {} and "no test score" in " ".join(run.card.notes)
    with pytest.raises(zoo.ZooError, match="classes differ"):
        zoo.train("both.toml", overrides={"model.runs": [digits_run.path, photo_run[0].path]})
