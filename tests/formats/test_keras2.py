"""The files are from scripts/write_keras2_files.py."""

import json
import shutil
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
from conftest import ROOT

import zoo

FILES = ROOT / "tests/formats/keras2"


@pytest.mark.parametrize("file", sorted({*FILES.glob("*.h5"), *FILES.glob("*.keras")}), ids=lambda path: path.name)
def test_a_file_of_keras_2_gives_its_outputs_under_any_name(file):
    expected = np.load(FILES / "expected.npz")
    model = zoo.load(shutil.copy(file, "model.keras" if file.suffix == ".h5" else "model.bin"))
    np.testing.assert_allclose(model(expected["x"], training=False), expected[file.stem], atol=1e-5)


def edited(change):
    with h5py.File(shutil.copy(FILES / "built_by_fit.h5", "model.h5"), "a") as file:
        config = json.loads(file.attrs["model_config"])
        change(file, config["config"]["layers"])
        file.attrs["model_config"] = json.dumps(config)
    return "model.h5"


def with_link(file, _layers):
    file["model_weights/other"] = h5py.ExternalLink("other.h5", "/")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda _, layers: layers[2].update(class_name="Attend"), 'custom layer or function, "Attend"'),
        (lambda _, layers: layers[1]["config"].update(activation="mine"), 'custom layer or function, "mine"'),
        (lambda _, layers: layers[2].update(class_name="Lambda"), "carries code"),
        (lambda _, layers: layers[1]["config"].update(filters=5), "is damaged: the weights of"),
        (with_link, "links to other files"),
    ],
)
def test_what_cannot_load_gets_its_true_cause(change, words):
    with pytest.raises(zoo.ZooError, match=words):
        zoo.load(edited(change))


def test_weights_alone_and_a_custom_layer_of_keras_3_are_not_called_damaged():
    class Mine(keras.layers.Identity):
        pass

    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2), Mine()])
    model.save_weights("a.weights.h5")
    model.save("a.keras")
    model.save("a.h5")
    for name, words in (("a.weights.h5", "only weights"), ("a.keras", "custom layer"), ("a.h5", "custom layer")):
        with pytest.raises(zoo.ZooError, match=words):
            zoo.load(name)


@pytest.mark.parametrize(
    "words", ["show", "predict x.png", "evaluate", "import --out run", "export --format onnx --output x"]
)
def test_every_command_says_what_a_saved_model_is(command, words):
    Path("model").mkdir()
    Path("model/saved_model.pb").touch()
    first, *rest = words.split()
    status, _, said = command(first, "model", *rest)
    assert status == 2 and "is a TensorFlow SavedModel" in said and "tf_keras" in said
