from pathlib import Path

import pytest
from conftest import python

import zoo

QUICK = ["--set", "model.builder=mlp", "--set", "fit.epochs=2"]


def test_the_command_is_quiet_clear_and_never_overwrites():
    Path("runs/digits").mkdir(parents=True)
    Path("runs/digits/mine.txt").write_text("mine")
    done = python("-m", "zoo.train", "digits", *QUICK)
    assert done.returncode == 0 and "test accuracy" in done.stdout and 'zoo.load("runs/digits-2")' in done.stdout
    first_words = [line.split()[0] for line in done.stderr.splitlines()]
    assert first_words == ["Data:", "Task:", "Model:", "Device:", "epoch", "epoch"]
    refused = python("-m", "zoo", "train", "digits", "--out", "runs/digits")
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1) and "not empty" in refused.stderr
    assert [path.name for path in Path("runs/digits").iterdir()] == ["mine.txt"]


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
    assert listed.startswith("For your own data") and listed.index("\ntable ") < listed.index("Textbook: digits")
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
