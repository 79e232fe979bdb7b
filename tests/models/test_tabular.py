import signal
from pathlib import Path

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import dataset, python, same_weights, trained, untrained, write_table
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score

import zoo
from zoo.data.examples import Examples
from zoo.data.tables.encoding import Encoding
from zoo.formats.onnx_files.direct import direct_model
from zoo.models.tables.boosting import boost
from zoo.models.tables.categories import ranking_kernel
from zoo.models.tables.trees import tree_layers
from zoo.surgery.graph import graph_of


def examples(x, y):
    return Examples(x, np.arange(len(x)), y)


@pytest.mark.parametrize(
    ("rows", "kind"), [(300, "numbers"), (300, "tags"), (3100, "classes"), (200, "softmax of two")]
)
def test_the_layers_and_the_onnx_trees_give_what_scikit_learn_does(rows, kind):
    rng = np.random.default_rng(0)
    x = np.float32(np.column_stack([rng.normal(size=rows) * 1e6, rng.integers(0, 4, rows), rng.random(rows) * 1e-6]))
    noisy = x / x.std(axis=0) + rng.normal(size=x.shape)
    y, width = {
        "numbers": (np.float32(noisy[:, :2]), 2),
        "tags": (np.float32(noisy > 1), 3),
        "classes": (noisy.argmax(axis=1), 3),
        "softmax of two": ((noisy[:, 0] > 0).astype(int), 2),
    }[kind]
    splits = [(examples(x[n:], y[n:]), examples(x[:50], y[:50])) for n in range(3 if rows < 3000 else 1)]
    boosted = boost(splits, width, kind != "numbers", seed=0)
    forest, inputs = boosted.forest(), keras.Input((3,), name="input")
    on_edges = np.resize(x, (len(forest.columns), 3))
    on_edges[np.arange(len(on_edges)), forest.columns[:, 0]] = forest.thresholds[:, 0]
    x = np.vstack([x[:200], on_edges[:200], np.full((1, 3), 3e38, np.float32)])
    model = keras.Model(inputs, tree_layers(inputs, forest))
    np.testing.assert_allclose(model(x), boosted(x), atol=1e-4)
    graph = direct_model(graph_of(model), (3,))
    assert [node.op_type for node in graph.graph.node] == ["TreeEnsembleRegressor", "Identity"]
    (found,) = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"input": x})
    np.testing.assert_allclose(found, boosted(x), atol=1e-4)


def sales(rows, seed):
    rng = np.random.default_rng(seed)
    size, shop, day = rng.random(rows) * 10, rng.integers(0, 60, rows), rng.integers(0, 700, rows)
    kind, heat = rng.choice(["Big Box", "small", "n/a"], rows), rng.normal(20, 5, rows).round(1)
    rate = np.exp(0.25 * size + 0.8 * (shop % 2) + 0.7 * (day % 7 == 2) + 0.3 * (kind == "small"))
    return {
        "number": np.arange(1, rows + 1),
        "size": np.where(rng.random(rows) < 0.02, "", size.round(3).astype(str)),
        "output": np.where(rng.random(rows) < 0.2, -200, heat),
        "shop": np.char.add("S", shop.astype(str)),
        "input": kind,
        "day": np.datetime64("2022-01-01") + day,
        "sold": rng.poisson(rate),
    }


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The recipe as a user gets it, on a table with one absurd cell among the inputs and one among the targets."""
    home, table = tmp_path_factory.mktemp("sales"), sales(1500, 0)
    table["size"][3], table["sold"][5] = "1e12", 10**9
    return zoo.train("table", data=write_table(home / "sales.csv", table), overrides={"data.test": 0}, out=home / "run")


def test_a_count_is_fitted_well_whatever_a_single_cell_says(run):
    later = sales(500, 1)
    found = zoo.Predictor(run.path).predict(later)[:, 0]
    assert r2_score(later["sold"], found) > 0.85 and found.min() >= 0 and not run.card.missing
    wild = zoo.Predictor(run.path).predict(later | {"size": np.full(500, 1e30), "output": np.full(500, -1e30)})
    assert wild.min() >= 0 and wild.max() < 5 * later["sold"].max()


def test_the_run_says_what_it_made_of_the_columns(run):
    columns, notes = {column.name: column for column in run.card.input.columns}, " ".join(run.card.notes)
    assert columns["number"].reason == "an id" and columns["output"].missing == [-200] and columns["shop"].effects
    assert "-200 is taken for an empty cell in output" in notes and "that of boosted trees" in notes
    assert run.card.baselines.keys() == {"linear model", "constant guess"}
    assert "linear model" in (run.path / "report.html").read_text() and (run.path / "importance.png").is_file()


def test_rows_that_the_trees_were_grown_on_are_not_scored(run):
    with pytest.raises(zoo.ZooError, match="trained on all"):
        zoo.evaluate(run.path, run.card.data.source)


def test_a_raw_file_takes_the_columns_themselves(run):
    table = sales(200, 2)
    table["shop"][:3], table["input"][:4] = ["new", "", "s7"], ["BIG BOX", " small", "", "other"]
    days = np.where(np.arange(200) == 9, np.nan, table["day"].astype(float))
    feed = {name: table[name].astype(object) for name in ("shop", "input")} | {"day": days}
    feed |= {
        name: np.array([cell or "nan" for cell in table[name].astype(str)], np.float32) for name in ("size", "output")
    }
    onnx.checker.check_model(path := zoo.export(run.path, "onnx", "raw.onnx", raw=True))
    (found,) = onnxruntime.InferenceSession(path).run(None, feed)
    table["day"] = np.where(np.isnan(days), "", table["day"].astype(str))
    np.testing.assert_allclose(found, expected := zoo.Predictor(run.path).predict(table), atol=1e-4)
    np.testing.assert_allclose(zoo.Predictor(path).predict(table), expected, atol=1e-4)


def test_a_dict_gets_the_answer_that_the_same_row_in_a_file_does(run):
    rows = [
        {"Size": 2.5, "output": -200, "shop": "s1 ", "input": None, "day": "2023-03-04"},
        {"Size": None, "output": 19, "shop": 7, "input": "NA", "day": None},
    ]
    predictor = zoo.Predictor(run.path)
    write_table("rows.csv", {key: ["" if row[key] is None else row[key] for row in rows] for key in rows[0]})
    assert predictor._rows.batch(rows) and np.array_equal(predictor.predict(rows), predictor.predict("rows.csv"))


def test_the_network_can_be_trained_on_and_the_trees_stay_as_they_are(run):
    model, table = zoo.unfreeze(zoo.load(run.path)), sales(64, 3)
    before = {weight.path: weight.numpy() for weight in model.weights}
    model.compile(keras.optimizers.AdamW(), "mse")
    model.fit(zoo.prepare(run.path, table), table["sold"], verbose=0)
    moved = {weight.path for weight in model.weights if not np.array_equal(weight, before[weight.path])}
    assert moved == {path for path in before if "_fixed_" not in path} and np.isfinite(model.get_weights()[-1]).all()


def test_intervals_cover_their_share_and_follow_the_noise(run, command):
    later = sales(2000, 4)
    low, high = (each[:, 0] for each in zoo.Predictor(run.path).interval(later, 0.9))
    assert 0.84 < np.mean((low <= later["sold"]) & (later["sold"] <= high)) < 0.95
    assert np.mean((high - low)[later["sold"] > 20]) > 1.2 * np.mean((high - low)[later["sold"] < 3])
    _, out, _ = command("predict", run.path, write_table("later.csv", later), "--interval", 0.9)
    assert out.startswith("input,prediction,low,high\n")


def test_unfamiliar_rows_are_counted_and_their_cause_is_named(run, command):
    later = sales(100, 5)
    assert not zoo.Predictor(run.path).unfamiliar(later).any()
    later["size"][0], later["input"][1], later["day"] = "950", "kiosk", later["day"].astype(str)
    later["day"][2] = ""
    _, out, err = command("predict", run.path, write_table("later.csv", later), "--unfamiliar")
    assert [line[-1] for line in out.splitlines()[1:5]] == list("1110") and "3 of 100" in err
    assert all(words in err for words in ('"size" is far outside', '"input" has a category', '"day" is empty'))


def test_reasons_add_up_and_find_the_column_that_matters(run, command):
    predictor, later = zoo.Predictor(run.path), sales(50, 6)
    reasons = predictor.explain(later)
    average = predictor.predict(later)[:, 0] - reasons.sum(axis=1)
    assert np.ptp(average) < 1e-3 and average[0] == pytest.approx(np.mean(sales(5000, 7)["sold"]), rel=0.15)
    assert np.abs(reasons).mean(axis=0).argsort()[[0, -1]].tolist() == [1, 0]
    assert command("explain", run.path, write_table("later.csv", later), "--output", "why.csv")[0] == 0
    assert Path("why.csv").read_text().startswith("input,prediction,average,size,output,shop,input (column),day\n")


def test_a_category_of_thousands_of_values_is_used():
    rng = np.random.default_rng(0)
    place = rng.integers(0, 3000, 20_000)
    y = rng.normal(size=3000)[place] + 0.3 * rng.normal(size=len(place))
    file = write_table("t.csv", {"place": np.char.add("p", place.astype(str)), "x": rng.random(len(y)), "y": y})
    trainer = trained("table", file, fit__steps=100, model__trees=False)
    assert r2_score(trainer.dataset.test.y, trainer.model(trainer.dataset.test.x)) > 0.75


def test_codes_whose_rows_share_a_target_stay_ids():
    code = np.repeat(np.arange(300), 4)
    file = write_table("t.csv", {"ref": np.char.add("R", code.astype(str)), "x": np.sin(range(1200)), "y": code % 2})
    assert trained("table", file, fit__steps=1, model__trees=False).dataset.input.columns[0].reason == "an id"


@pytest.mark.parametrize("task", ["numbers", "classes"])
def test_a_few_rows_of_a_linear_problem_are_fitted_as_a_linear_model_fits_them(task):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2060, 4)).round(3)
    y = x[:, 0] + x[:, 1] + 0.3 * rng.normal(size=len(x))
    y, peer = (y, Ridge()) if task == "numbers" else (y > 0, LogisticRegression())
    file = write_table("t.csv", dict(zip("abcd", x[:60].T, strict=True)) | {"y": y[:60]})
    trainer = trained("table", file, data__test=0)
    found = np.asarray(trainer.model(np.float32(x[60:])))[:, -1]
    score = r2_score(y[60:], found) if task == "numbers" else np.mean((found > 0.5) == y[60:])
    assert trainer.recipe.plan == f"few_rows_of_{task}"
    assert score > peer.fit(x[:60], y[:60]).score(x[60:], y[60:]) - 0.05


def test_a_length_of_the_users_own_is_still_stopped_early():
    file = write_table("t.csv", sales(100, 0))
    (fit,) = untrained("table", file, fit__epochs=5000).recipe.fits
    assert fit.epochs == 5000 and fit.early_stopping


def test_categories_reach_the_trees_in_the_order_of_their_mean_targets():
    rng = np.random.default_rng(0)
    town, means = rng.integers(0, 5, 400), np.array([3.0, -4.0, 1.0, -1.0, 2.0])
    columns = {"x": rng.random(400), "town": np.array(list("abcde"))[town], "y": means[town] + rng.random(400)}
    data = dataset("table", write_table("t.csv", columns))
    kernel = ranking_kernel(data.train, Encoding(data.input.columns))
    assert kernel.T.tolist() == [[1, 0, 0, 0, 0, 0], [0, 3, -2, 1, -1, 2]]


@pytest.mark.parametrize("rate", [np.exp, lambda x: np.maximum(10 * x, 0)], ids=["skewed", "down to zero"])
def test_the_poisson_loss_finds_the_mean_of_a_count(rate):
    rng = np.random.default_rng(0)
    x, later = rng.uniform(-1, 3, 2000).round(3), np.float32([[0.5], [1.5], [2.5]])
    file = write_table("t.csv", {"x": x, "y": rng.poisson(rate(x))})
    trainer = trained("table", file, data__task="regression", fit__loss="poisson", fit__steps=150, model__trees=False)
    np.testing.assert_allclose(trainer.model(later), rate(later), rtol=0.15)


def test_a_run_that_is_killed_resumes_to_the_same_model(run):
    """The process kills itself just after a checkpoint in the middle of training."""
    program = """if True:
        import os, signal, sys, zoo, keras

        class Kill(keras.callbacks.Callback):
            def on_epoch_end(self, epoch, logs):
                if epoch == 5:
                    os.kill(os.getpid(), signal.SIGKILL)

        overrides = {"data.test": 0, "checkpoint_seconds": 0.001}
        zoo.train("table", data=sys.argv[1], overrides=overrides, out="again", callbacks=[Kill()])
    """
    source = run.card.data.source
    assert python("-c", program, source).returncode == -signal.SIGKILL
    assert list(Path("again").rglob("checkpoint-*"))
    again = zoo.train("table", data=source, overrides={"data.test": 0}, out="again", resume=True)
    assert same_weights(zoo.load(again.path), zoo.load(run.path)) and again.metrics == run.metrics
    assert (again.path / "history.csv").read_bytes() == (run.path / "history.csv").read_bytes()
