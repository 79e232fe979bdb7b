import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import dataset, paint, trained
from hypothesis import assume, given
from hypothesis import strategies as st

import zoo
from zoo.data.examples import Examples
from zoo.engine.batches import Batches
from zoo.tasks.pairs.drawing import can_pair, draw_pairs

TOWER = {"builder": "mlp", "hidden": [32]}
SMALL = {"model.tower": TOWER, "fit.freeze": 0, "fit.steps": 60, "fit.precision": "float32", "fit.learning_rate": 0.01}


@given(st.lists(st.integers(0, 5), min_size=3, max_size=40).map(np.array), st.integers(1, 60))
def test_half_of_the_pairs_are_the_same_class_and_none_is_one_image(y, half):
    assume(can_pair(y))
    pairs = draw_pairs(Examples(y, np.arange(len(y)), y), 2 * half, np.random.default_rng(0))
    assert np.array_equal(pairs.x[:, 0] == pairs.x[:, 1], pairs.y) and pairs.y.sum() == half
    assert (pairs.rows[:, 0] != pairs.rows[:, 1]).all()


def test_training_pairs_are_fresh_and_held_out_ones_are_fixed_and_from_their_own_split():
    found, again = dataset("mnist_pairs", "digits"), dataset("mnist_pairs", "digits")
    batches = Batches(found.train, 50, (0,))
    first, second = (batches.chunk(epoch * batches.steps_per_epoch, 9).per_step for epoch in (0, 1))
    assert not np.array_equal(first["rows"], second["rows"]) and (first["y"].mean(axis=1) == 0.5).all()
    assert np.array_equal(found.test.rows, again.test.rows)
    for name in ("train", "validation", "test"):
        assert set(getattr(found, name).rows.flat) <= set(getattr(found.singles, name).rows)


def test_whole_classes_can_be_held_out_and_turned_ones_added():
    singles = dataset("mnist_pairs", "digits", data__hold_out="classes", data__turned_classes=True).singles
    assert len(set(singles.validation.y) | set(singles.test.y)) == 4 and len(set(singles.train.y)) == 6 * 8
    assert np.array_equal(singles.train.x[len(singles.train) // 8], np.rot90(singles.train.x[0]))


@pytest.mark.parametrize(("join", "shared"), [("concatenate", False), ("distance", True), ("cosine", True)])
def test_each_join_learns_and_has_its_threshold_built_in(join, shared):
    settings = {"model__tower": TOWER, "model__join": join, "model__shared": shared, "model__hidden": [32]}
    trainer = trained("mnist_pairs", "digits", **settings, fit__epochs=25, fit__batch_size=64, fit__optimizer="adam")
    pairs = trainer.dataset.validation
    left, right = pairs.x.swapaxes(0, 1)
    chances = np.asarray(trainer.model([left, right]))[:, 0]
    best = max(np.mean((chances >= cut) == pairs.y) for cut in chances)
    assert np.mean((chances >= 0.5) == pairs.y) == pytest.approx(best) and best > 0.8
    assert np.allclose(trainer.model([right, left])[:, 0], chances, atol=1e-6) == shared
    assert np.allclose(zoo.tower(trainer.model)(left), zoo.tower(trainer.model, "right")(left)) == shared


@pytest.fixture(scope="module")
def pair_run(tmp_path_factory):
    home = tmp_path_factory.mktemp("pairs")
    folder = paint(home / "p", {"red": 15, "green": 15, "blue": 15, "lone": 1})
    return zoo.train("pairs", data=folder, overrides=SMALL, out=home / "run", verbose=False), folder


def test_a_pair_run_is_whole_and_says_same_or_different(pair_run, command):
    run, folder = pair_run
    assert not run.card.missing and {"roc.png", "embeddings.png"} <= {path.name for path in run.path.iterdir()}
    assert "single training example" in " ".join(run.card.notes)
    assert zoo.evaluate(run.path, folder)["accuracy"] == run.metrics["test"]["accuracy"]
    files = [
        folder / name for name in ("green/0.png", "green/1.png", "green/0.png", "gone.png", "green/0.png", "blue/0.png")
    ]
    status, out, errors = command("predict", run.path, *files)
    rows = list(csv.DictReader(io.StringIO(out)))
    assert status == 2 and "gone.png" in errors and [row["prediction"] for row in rows] == ["same", "different"]
    assert list(rows[0]) == ["input", "other", "prediction", "confidence"]
    assert "even number" in command("predict", run.path, *files[:3])[2]


def test_a_gallery_names_inputs_after_their_nearest_example(pair_run, command):
    run, folder = pair_run
    shutil.copytree(folder / "green", "known/leaf")
    shutil.copy(folder / "blue/0.png", "known/sky.png")
    rows = list(csv.DictReader(io.StringIO(command("predict", run.path, "--gallery", "known", folder / "blue")[1])))
    assert {row["prediction"] for row in rows} == {"sky"}
    predictor = zoo.Predictor(run.path)
    assert float(rows[3]["confidence"]) == pytest.approx(
        predictor.predict(rows[3]["input"], "known/sky.png")[0, 0], abs=1e-4
    )
    x = zoo.prepare(run.path, folder / "red")
    np.testing.assert_allclose(predictor.embed(x), zoo.tower(run.path)(x), atol=1e-5)
    Path("empty").mkdir()
    assert "has no images" in command("predict", run.path, "--gallery", "empty", folder / "blue")[2]


def test_a_tower_is_a_source_for_transfer(pair_run):
    run, folder = pair_run
    model = trained(
        "images", folder, model={"builder": "transfer", "source": str(run.path)}, fit__steps=3, fit__freeze="body"
    ).model
    assert np.array_equal(model.get_layer("block1_dense").kernel, run.model.get_layer("tower_block1_dense").kernel)


def test_a_file_of_pairs_trains_and_accounts_for_a_missing_image():
    paint("p", {"a": 8, "b": 8})
    lines = [
        f"p/{one}/{n}.png,p/{other}/{7 - n}.png,{one == other}" for one in "ab" for other in "ab" for n in range(8)
    ]
    Path("pairs.csv").write_text("\n".join(["left,right,same", *lines, "p/a/0.png,p/a/gone.png,True"]))
    run = zoo.train("pairs", data="pairs.csv", overrides=SMALL)
    assert run.metrics["test"]["accuracy"] == 1 and "of the 32 pairs are not used" in run.card.notes[0]
    assert "gone.png" in (run.path / "left_out.csv").read_text()


@pytest.mark.parametrize(
    ("counts", "words"), [({"a": 5}, "only one class"), ({"a": 1, "b": 1}, "at least two examples")]
)
def test_data_that_gives_no_pairs_is_refused(counts, words):
    with pytest.raises(zoo.ZooError, match=words):
        dataset("pairs", paint("p", counts), model__tower=TOWER)


def test_omniglot_is_tested_on_other_alphabets(data):
    singles = dataset("omniglot_siamese", data__turned_classes=False).singles
    assert len(singles.train) + len(singles.validation) == 136 * 20 and len(singles.test) == 800
    assert not set(singles.train.y) & (set(singles.test.y) | set(singles.validation.y))
