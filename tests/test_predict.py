import csv
import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from typing import get_args

import keras
import numpy as np
import pytest
from benchmarks.redrawing import STYLES, redrawn
from conftest import dataset, python
from PIL import Image

import zoo
from zoo._utils.libraries import seeded
from zoo.config.registry import builders
from zoo.formats.checking import write_checked
from zoo.formats.litert import litert_format
from zoo.formats.master import Master, random_inputs
from zoo.formats.writers import RUN_FORMATS, Format
from zoo.models.style import Activation


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_the_predictor_answers_as_keras_does_in_any_layout_and_from_threads(digits_run, digits):
    predictor, x = zoo.Predictor(digits_run.path), digits[0]
    expected = digits_run.model.predict(x[..., None], verbose=0)
    for layout in (x, x.reshape(-1, 64) * 1.0, x[..., None].astype("float32"), list(x)):
        np.testing.assert_allclose(predictor.predict(layout), expected, atol=1e-5)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(np.vstack(list(pool.map(predictor.predict, x[:99]))), expected[:99], atol=1e-5)
    assert predictor.classify(x[:3].tolist()) == predictor.classes[:3]
    with pytest.raises(zoo.ZooError, match=r"\(2, 9, 9\), but the model takes \(n, 8, 8, 1\)"):
        predictor.predict(np.zeros((2, 9, 9)))
    with pytest.raises(zoo.ZooError, match="NaN"):
        predictor.predict(np.full((1, 8, 8, 1), np.nan))


def test_training_prediction_and_prepare_see_the_same_pixels(photo_run):
    run, folder = photo_run
    found = dataset("images", folder)
    paths = [folder / found.names[row] for row in found.test.rows]
    assert np.array_equal(zoo.prepare(run.path, paths), found.test.x)
    np.testing.assert_allclose(
        zoo.Predictor(run.path).predict([Image.open(path) for path in paths]), run.model(found.test.x), atol=1e-5
    )


def test_predicting_loads_no_tensorflow(photo_run):
    program = "import sys, zoo.cli; zoo.cli.run(sys.argv[1:]); print({'keras', 'tensorflow'} & set(sys.modules))"
    out = python("-c", program, "predict", photo_run[0].path, photo_run[1] / "青" / "0.png").stdout
    assert out.startswith("input,prediction,confidence\n") and ",青," in out and out.endswith("set()\n")


def test_an_unreadable_file_is_named_and_the_others_are_predicted(command, photo_run):
    Path("cut.png").write_bytes((photo_run[1] / "青" / "0.png").read_bytes()[:200])
    status, out, errors = command("predict", photo_run[0].path, "cut.png", photo_run[1] / "青", "gone.jpg")
    assert status == 2 and [row["prediction"] for row in rows(out)] == ["青"] * 12
    assert errors.count("\n") == 2 and "cut.png" in errors and "gone.jpg" in errors


def test_formulas_stay_text_and_numbers_stay_numbers(command, photo_run):
    from zoo._utils.spreadsheets import as_text

    Path("@home.png").write_bytes((photo_run[1] / "=1+1" / "0.png").read_bytes())
    row = rows(command("predict", photo_run[0].path, "@home.png")[1])[0]
    assert (row["input"], row["prediction"]) == ("'@home.png", "'=1+1") and float(row["confidence"]) > 0.5
    assert [as_text(cell) for cell in ("-1.5", "+3", "-1+2", "\t=x", -2)] == ["-1.5", "+3", "'-1+2", "'\t=x", -2]


def test_top_k_json_lines_a_contact_sheet_and_no_overwriting(command, digits_run, digits):
    np.save("x.npy", digits[0][:5] / 16)
    arguments = ["predict", digits_run.path, "x.npy", "--top", 2, "--output", "out.jsonl"]
    assert command(*arguments, "--sheet", "sheet.png")[0] == 0
    found = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert [(row["input"], row["prediction"]) for row in found] == [(f"x.npy[{n}]", str(n)) for n in range(5)]
    assert all(row["confidence"] > row["confidence_2"] for row in found) and Image.open("sheet.png").width > 400
    assert "exists already" in command(*arguments)[2]


def test_a_digit_in_mnists_form_keeps_its_pixels(data):
    x = dataset("mnist_fast").test.x[:2000]
    prepared = zoo.prepare("mnist_fast", [Image.fromarray(each[..., 0]) for each in x])
    assert np.mean((prepared == x).all(axis=(1, 2, 3))) > 0.998


@pytest.mark.parametrize("style", STYLES)
def test_a_redrawn_digit_is_brought_to_mnists_form(data, style):
    examples, rng = dataset("mnist_fast").validation.take(slice(40)), np.random.default_rng(0)
    said = zoo.Predictor("mnist_fast").predict([redrawn(x[..., 0], style, rng) for x in examples.x]).argmax(axis=1)
    assert np.sum(said != examples.y) <= 2


def test_blank_paper_is_no_error():
    assert not zoo.prepare("mnist_fast", Image.new("RGB", (50, 70), "white")).any()


ZOOS_OWN = [name for name, entry in builders().entries.items() if entry.function.__module__.startswith("zoo.")]


@pytest.mark.parametrize("name", ZOOS_OWN)
def test_every_builder_survives_every_format(name, digits_run):
    from zoo.models.transfer import is_backbone

    options = (
        {"source": str(digits_run.path)} if name == "transfer" else {"weights": "random"} if is_backbone(name) else {}
    )
    with seeded(0):
        model = zoo.build(name, (32, 32, 3), 3, **options)
    if is_backbone(name):
        # Untrained, a deep net has logits in the hundreds, whose rounding alone would move the probabilities.
        head = model.get_layer("logits")
        largest = np.abs(keras.Model(model.input, head.output)(np.zeros((1, 32, 32, 3)))).max()
        head.kernel.assign(head.kernel / max(largest, 1))
    write_every_format(model)


def test_every_activation_and_layer_option_survives_every_format():
    inputs = keras.Input((32, 32, 3))
    ends = [
        zoo.build("small_cnn", (32, 32, 3), 3, activation=name, **options)
        for name, options in zip(get_args(Activation), cycle([{}, {"batch_norm": True, "pooling": "average"}]))
    ]
    for number, model in enumerate(ends):
        model.name = f"part{number}"
    write_every_format(keras.Model(inputs, keras.layers.Average()([model(inputs) for model in ends])))


def test_a_users_residual_sums_and_gates_survive_every_format():
    inputs = keras.Input((32, 32, 3))
    x = keras.layers.Conv2D(3, 1)(inputs)
    x = keras.ops.maximum(inputs - x, x * x + inputs)
    write_every_format(keras.Model(inputs, keras.layers.Dense(3, activation="softmax")(keras.layers.Flatten()(x))))


def test_export_copies_a_runs_file_only_while_it_is_intact(digits_run):
    shutil.copytree(digits_run.path, "run")
    original = Path("run/model.onnx").read_bytes()
    assert zoo.export("run", "onnx", "copy.onnx").read_bytes() == original
    Path("run/model.onnx").write_bytes(original[:100])
    x = random_inputs((8, 8, 1), 16)
    found = RUN_FORMATS["onnx"].run(zoo.export("run", "onnx", "anew.onnx"), x)
    np.testing.assert_allclose(found, digits_run.model(x[0]), atol=1e-5)


def write_every_format(model):
    master = Master(model, random_inputs((32, 32, 3), 1, len(model.inputs)), {"classes": []})
    for form in (*RUN_FORMATS.values(), litert_format()):
        write_checked(master, form, Path(form.file))
    assert len(list(Path().iterdir())) == 5


def test_an_export_that_answers_otherwise_is_not_kept(digits_run):
    master = Master(digits_run.model, random_inputs((8, 8, 1), 16), digits_run.card.for_exports)
    faulty = Format("model.onnx", RUN_FORMATS["onnx"].write, lambda *_: master.expected + 0.001)
    with pytest.raises(zoo.ZooError, match="differ from the master's"):
        write_checked(master, faulty, Path("model.onnx"))
    assert not any(Path().iterdir())


def test_int8_is_smaller_and_agrees(command, digits_run):
    assert command("export", digits_run.path, "--format", "litert", "--output", "float.tflite")[0] == 0
    status, _, said = command(
        "export", digits_run.path, "--format", "litert", "--int8", "--data", "digits", "--output", "int8.tflite"
    )
    assert status == 0 and "agrees with the master" in said
    assert Path("float.tflite").stat().st_size > 3 * Path("int8.tflite").stat().st_size
    assert "exists already" in command("export", digits_run.path, "--format", "onnx", "--output", "int8.tflite")[2]
    assert 'Did you mean "onnx"' in command("export", digits_run.path, "--format", "onx", "--output", "x")[2]
