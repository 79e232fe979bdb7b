import gzip
import io
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from conftest import ROOT, paint, scenes
from PIL import Image

import zoo
from zoo.data.named.idx import parse_idx


def test_a_shipped_digit_model_marks_what_is_no_digit(data):
    predictor = zoo.Predictor("mnist_fast")
    assert (
        predictor.unfamiliar(
            parse_idx(gzip.decompress((data / "mnist/t10k-images-idx3-ubyte.gz").read_bytes()))[:1000]
        ).mean()
        < 0.04
    )
    assert predictor.unfamiliar(data / "imagenet").mean() > 0.8


def test_blank_paper_is_unfamiliar_to_every_digit_model():
    for name in ("mnist_mlp", "mnist_best_ensemble", "mnist_siamese"):
        assert zoo.Predictor(name).unfamiliar([Image.new("L", (200, 200), 240), np.zeros((28, 28))]).all()


def test_other_pictures_are_unfamiliar_and_the_models_own_kind_is_not(photo_run, command):
    run, _ = photo_run
    predictor = zoo.Predictor(run.path)
    assert predictor.unfamiliar(paint("new", {"a": 10, "b": 10, "c": 10}, seed=1)).mean() < 0.1
    assert predictor.unfamiliar(scenes(20)).mean() > 0.7
    assert "Unfamiliar inputs: " in command("predict", run.path, "new")[2]


def test_a_run_without_the_knowledge_opens_and_says_what_is_missing(photo_run):
    for model in (ROOT / "tests/format_1", ROOT / "tests/format_2", photo_run[0].path / "model.onnx"):
        with pytest.raises(zoo.ZooError, match="is missing what the check for unfamiliar inputs needs"):
            zoo.Predictor(model).unfamiliar([])
    with pytest.raises(zoo.ZooError, match="is missing what an explanation"):
        zoo.Predictor(ROOT / "tests/format_1").explain({"length": 1.5, "colour": "red"})


@pytest.mark.parametrize(
    "top",
    [
        lambda: [keras.layers.GlobalAveragePooling2D()],
        lambda: [keras.layers.Flatten()],
        lambda: [keras.layers.AveragePooling2D((12, 16)), keras.layers.Flatten()],
    ],
)
def test_a_heat_map_peaks_on_what_decides_the_class(top, command):
    model = keras.Sequential(
        [keras.Input((48, 64, 3)), keras.layers.AveragePooling2D(4), *top(), keras.layers.Dense(3, "softmax")]
    )
    model.set_weights([np.resize(np.eye(3) / 255, model.weights[0].shape), np.zeros(3)])
    predictor = zoo.Predictor(zoo.save(model, "run").path)
    x = np.random.default_rng(0).integers(0, 30, (2, 48, 64, 3), np.uint8)
    x[0, 4:16, 40:56, 0], x[1, 30:44, 8:20, 2], x[1, :6, 50:, 1] = 255, 255, 200
    heat = predictor.explain(x)
    assert heat.shape == (2, 48, 64) and heat[0, 4:16, 40:56].max() == heat[1, 30:44, 8:20].max() == 1
    assert heat[1, :6, 50:].max() < 0.1
    np.save("x.npy", x)
    assert command("explain", "run", "x.npy", "--output", "why.png")[0] == 0 and Image.open("why.png").width > 400


def test_bytes_and_open_files_are_pictures_too(photo_run):
    predictor, file = zoo.Predictor(photo_run[0].path), next(photo_run[1].rglob("*.png"))
    with file.open("rb") as opened:
        given = [file.read_bytes(), io.BytesIO(file.read_bytes())]
        expected = predictor.predict(file)
        assert np.array_equal(predictor.predict(opened), expected)
    np.testing.assert_allclose(predictor.predict(given), [expected[0]] * 2, atol=1e-6)


def test_a_gallery_gives_the_nearest_few_but_never_the_input_itself(photo_run, command):
    run, folder = photo_run[0], shutil.copytree(photo_run[1], "known")
    assert command("embed", run.path, folder, "--output", "e.npz")[0] == 0
    with np.load("e.npz") as found:
        names, rows = found["input"], found["embedding"] / np.linalg.norm(found["embedding"], axis=1, keepdims=True)
    expected = names[np.argsort(-(rows @ rows[0]))[1:4]].tolist()
    for _ in range(2):
        out = command("predict", run.path, Path(names[0]).absolute(), "--gallery", folder, "--top", 3)[1]
        assert out.splitlines()[1].split(",")[3::3] == expected
        Path(expected[0]).unlink()
        expected = names[np.argsort(-(rows @ rows[0]))[2:5]].tolist()


def test_a_gallery_embeds_only_what_is_new_and_knows_its_own_files_through_links(photo_run, monkeypatch):
    predictor, counts = zoo.Predictor(photo_run[0].path), []
    embedder, files = predictor.embedder, sorted(photo_run[1].rglob("*.png"))
    monkeypatch.setattr(predictor, "embedder", lambda x: counts.append(len(x)) or embedder(x))
    Path("known").mkdir()
    for number, file in enumerate(files[1:]):
        Path(f"known/{number + 1}.png").symlink_to(file)
    zoo.Gallery(predictor, "known")
    zoo.Gallery(predictor, Path("known").absolute())
    Path("known/0.png").symlink_to(files[0])
    gallery = zoo.Gallery(predictor, "known")
    assert counts == [35, 1]
    rows = predictor.embed(files)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    found = gallery.match(next(predictor.batches(files)))
    assert all(name != str(number) for number, name in enumerate(found["prediction"]))
    np.testing.assert_allclose(found["confidence"], np.sort(rows @ rows.T)[:, -2], atol=1e-5)
    assert len(gallery.match(next(predictor.batches(files[0])), top=99)) == 3 * 35


def test_a_large_models_embeddings_are_its_features():
    x = np.random.default_rng(0).integers(0, 256, (3, 28, 28, 1))
    predictor = zoo.Predictor("mnist_deep_cnn", lazy=True)
    np.testing.assert_allclose(predictor.embed(x), zoo.load("mnist_deep_cnn", head=False)(x), atol=1e-3)
    assert not predictor.embedder.is_small
    assert np.array_equal(predictor.predict(x), zoo.Predictor("mnist_deep_cnn").predict(x))
