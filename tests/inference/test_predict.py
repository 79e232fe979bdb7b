import csv
import io
import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, dataset, paint, python
from PIL import Image

import zoo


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
    assert errors.count("error: ") == 2 and "cut.png" in errors and "gone.jpg" in errors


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


def test_pixels_from_0_to_1_are_converted_in_every_form_and_others_are_refused():
    predictor = zoo.Predictor("mnist_fast")
    x = np.random.default_rng(0).integers(0, 256, (3, 28, 28))
    np.save("x.npy", x / 255)
    for form in (x / 255, list(x / 255), (x / 255).tolist(), (x / 255).reshape(3, -1), "x.npy"):
        np.testing.assert_allclose(predictor.predict(form), predictor.predict(x), atol=1e-4)
    for wrong in (x / 127.5 - 1, x * 257.0):
        with pytest.raises(zoo.ZooError, match="but pixels are from 0"):
            predictor.predict(wrong)


def test_a_pickled_predictor_needs_no_folder(digits_run, digits):
    pickled = pickle.dumps(zoo.Predictor(shutil.copytree(digits_run.path, "run")))
    shutil.rmtree("run")
    assert np.array_equal(pickle.loads(pickled).predict(digits[0]), zoo.Predictor(digits_run.path).predict(digits[0]))


def test_a_table_is_predicted_with_no_folder_to_cache_in(command, monkeypatch):
    Path("home").write_text("Even root cannot make a folder in a file.")
    monkeypatch.setenv("ZOO_CACHE", "home/.cache")
    status, out, _ = command("predict", ROOT / "tests/format_1", ROOT / "tests/format_1/data.csv")
    assert status == 0 and out.startswith("input,prediction")


def test_a_looping_link_costs_only_itself(command, photo_run):
    paint("p", {"a": 2})
    Path("p/a/loop").symlink_to("loop")
    Path("p/a/up").symlink_to("..")
    assert command("predict", photo_run[0].path, "p")[1].count(".png") == 2
