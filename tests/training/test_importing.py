from pathlib import Path

import keras
import numpy as np
import pytest
from conftest import ROOT, trained

import zoo

TEACHABLE = ROOT / "tests/formats/keras2/teachable_machine.h5"


@pytest.fixture(scope="module")
def pixels(digits):
    return np.round(digits[0][..., None] * (255 / 16)).astype("uint8"), digits[1]


@pytest.fixture(scope="module", params=[(0, 1), (-1, 1), (0, 255)], ids=str)
def foreign(request, pixels, tmp_path_factory):
    """A file of a model that ends in logits, and the range that it was trained on."""
    (low, high), layers = request.param, keras.layers
    keras.utils.set_random_seed(0)
    body = [layers.Conv2D(8, 3), layers.BatchNormalization(momentum=0.5), layers.Activation("tanh"), layers.Flatten()]
    model = keras.Sequential([keras.Input((8, 8, 1)), *body, layers.Dense(10)])
    model.compile(keras.optimizers.Adam(0.01), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(pixels[0] / 255 * (high - low) + low, pixels[1], 64, epochs=3, verbose=0)
    model.save(path := tmp_path_factory.mktemp("foreign") / "model.keras")
    return path, request.param


def test_the_range_is_found_on_labelled_data(foreign, pixels, command):
    path, (low, high) = foreign
    np.savez("data.npz", x=pixels[0], y=pixels[1])
    status, _, said = command("import", path, "--out", "run", "--data", "data.npz")
    assert status == 0 and f"takes pixels from {low} to {high}:" in said
    assert zoo.evaluate("run", pixels)["accuracy"] > 0.9


def test_as_a_source_the_training_data_settles_the_range(foreign, pixels):
    path, wanted = foreign
    trainer = trained(data=pixels, model={"builder": "transfer", "source": path}, fit__steps=1)
    assert trainer.recipe.model["input_range"] == wanted


def test_a_range_is_never_guessed_in_silence(command):
    status, _, said = command("import", TEACHABLE, "--out", "run")
    assert status == 2 and "--input-range" in said and not Path("run").exists()
    with pytest.raises(zoo.ZooError, match="input_range="):
        zoo.save(zoo.replace_head(zoo.load(TEACHABLE), 2), "run")


def test_teachable_machines_export_becomes_a_whole_run(command):
    Path("labels.txt").write_bytes("0 Class 1\r\n1 Käse\r\n2 3 cats\r\n\r\n".encode("utf-8-sig"))
    assert command("import", TEACHABLE, "--out", "run", "--classes", "labels.txt", "--input-range", "-1:1")[0] == 0
    expected, predictor = np.load(TEACHABLE.with_name("expected.npz")), zoo.Predictor("run")
    assert predictor.classes == ["Class 1", "Käse", "3 cats"] and not predictor.card.missing
    np.testing.assert_allclose(predictor.predict((expected["x"] + 1) * 127.5), expected["teachable_machine"], atol=1e-5)


def test_an_empty_file_of_labels_is_refused(command):
    Path("labels.txt").write_text("\n")
    status, _, said = command("import", TEACHABLE, "--out", "run", "--classes", "labels.txt", "--input-range", "0:1")
    assert status == 2 and "labels.txt is empty" in said and not Path("run").exists()
