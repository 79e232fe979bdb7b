import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from conftest import scenes

import zoo
from zoo.formats.master import random_inputs
from zoo.formats.writers import RUN_FORMATS


@pytest.mark.parametrize(("form", "part"), [("onnx", ""), ("h5", ""), ("savedmodel", "variables/variables.index")])
def test_export_copies_a_runs_file_only_while_it_is_intact(form, part, digits_run, monkeypatch):
    shutil.copytree(digits_run.path, "run")
    original = (own := Path("run", RUN_FORMATS[form].file, part)).read_bytes()
    with monkeypatch.context() as patch:
        patch.delattr("zoo.inference.exporting.load")
        assert (zoo.export("run", form, f"copy.{form}") / part).read_bytes() == original
    own.write_bytes(original[:100])
    x = random_inputs((8, 8, 1), 16)
    found = RUN_FORMATS[form].run(zoo.export("run", form, f"anew.{form}"), x)
    np.testing.assert_allclose(found, digits_run.model(x[0]), atol=1e-5)


def test_int8_is_smaller_and_agrees(command, digits_run):
    assert command("export", digits_run.path, "--format", "litert", "--output", "float.tflite")[0] == 0
    status, _, said = command(
        "export", digits_run.path, "--format", "litert", "--int8", "--data", "digits", "--output", "int8.tflite"
    )
    assert status == 0 and "agrees with the master" in said
    assert Path("float.tflite").stat().st_size > 3 * Path("int8.tflite").stat().st_size
    assert "exists already" in command("export", digits_run.path, "--format", "onnx", "--output", "int8.tflite")[2]
    assert 'Did you mean "onnx"' in command("export", digits_run.path, "--format", "onx", "--output", "x")[2]


def test_an_int8_onnx_file_is_a_third_of_the_size_and_a_model_to_predict_with(digits_run, digits):
    small = zoo.export(digits_run.path, "onnx", "small.onnx", int8=True, data="digits")
    assert 3 * small.stat().st_size < (digits_run.path / "model.onnx").stat().st_size
    predictor = zoo.Predictor(small)
    assert np.mean(np.array(predictor.classify(digits[0])) == zoo.Predictor(digits_run.path).classify(digits[0])) > 0.99
    assert predictor.embed(digits[0][:2]).shape == zoo.load(digits_run.path, head=False)(digits[0][:2]).shape


def test_a_raw_file_of_a_run_takes_any_size(photo_run):
    session = onnxruntime.InferenceSession(zoo.export(photo_run[0].path, "onnx", "raw.onnx", raw=True))
    picture = scenes(1)[0]
    found = session.run(None, {"input": np.asarray(picture)[None]})[0]
    np.testing.assert_allclose(found, zoo.Predictor(photo_run[0].path).predict(picture), atol=5e-3)
    with pytest.raises(zoo.ZooError, match="handwriting"):
        zoo.export("mnist_fast", "onnx", "other.onnx", raw=True)


@pytest.mark.parametrize(("options", "bytes_a_weight"), [({}, 4), ({"int8": True}, 1)])
def test_the_file_of_a_pair_model_holds_its_tower_once(options, bytes_a_weight):
    Path("photos").mkdir()
    for number, picture in enumerate(scenes(9)):
        picture.save(f"photos/{number}.png")
    model = zoo.build("two_tower", (16, 16, 3), 1, tower={"builder": "fast_cnn", "hidden": [512]})
    zoo.save(model, "run", task="pairs")
    path = zoo.export("run", "onnx", "pairs.onnx", data="photos", **options)
    assert 0.9 < path.stat().st_size / (bytes_a_weight * model.count_params()) < 1.5
