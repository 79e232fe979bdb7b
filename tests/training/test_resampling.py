import numpy as np
import pytest
from conftest import trained, write_table
from scipy.stats import binomtest
from sklearn import metrics

import zoo
from zoo.config.data import Costs, Least
from zoo.runs.card import Outcome
from zoo.tasks import task_of
from zoo.tasks.chances import calibration_error, threshold_by

QUICK = {"fit.steps": 150}


def rare(rows=600):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    return {"x": x, "z": rng.normal(size=rows), "y": np.where(x + rng.normal(size=rows) > 1.8, "bad", "good")}


def test_folds_give_a_score_and_a_threshold_and_then_everything_is_trained_on(command):
    arguments = "--data", write_table("t.csv", rare()), "--folds", 3, "--set", "fit.steps=150", "--out", "run"
    status, out, _ = command("train", "logistic_regression", *arguments)
    card = zoo.Run("run").card
    assert status == 0 and card.data.examples == {"train": 600, "validation": 0, "test": 0}
    assert "cross-validated" in out and "recall" in out and f"at the threshold {card.threshold:.3g}" in out
    assert card.threshold < 0.45 and card.metrics["cross-validated"]["roc_auc"] > 0.8
    said = [command("predict", "run", "t.csv", *more)[1].count(",bad,") for more in ((), ("--threshold", 0.9))]
    assert said[0] > said[1] == zoo.Predictor("run", threshold=0.9).classify("t.csv").count("bad")


def test_a_forecast_that_is_much_harder_is_reported_too():
    rng, day = np.random.default_rng(0), np.arange(400)
    y = np.where(day < 320, day, 640 - 3 * day + 640) / 100 + rng.normal(size=400) * 0.05
    file = write_table("t.csv", {"day": np.datetime64("2020-01-01") + day, "y": y})
    run = zoo.train("linear_regression", data=file, overrides=QUICK)
    assert run.metrics["split by time"]["rmse"] > 1.5 * run.metrics["test"]["rmse"]
    assert run.card.headline.startswith("test") and "data.time=day" in " ".join(run.card.notes)


def test_a_linear_models_reasons_are_its_closed_form():
    rng = np.random.default_rng(0)
    table = {"a": rng.normal(5, 2, 300), "kind": rng.choice(list("xyz"), 300), "b": rng.random(300)}
    table["y"] = 3 * table["a"] + 4 * (table["kind"] == "x") + rng.normal(size=300)
    settings = QUICK | {"data.test": 0, "data.validation": 0}
    predictor = zoo.Predictor(zoo.train("linear_regression", data=write_table("t.csv", table), overrides=settings).path)
    x = zoo.prepare(predictor.folder, table)
    weights = (predictor.network(np.eye(5)) - predictor.network(np.zeros((1, 5))))[:, 0]
    expected = np.add.reduceat((x - x.mean(axis=0)) * weights, [0, 1, 4], axis=1)
    np.testing.assert_allclose(predictor.explain(table), expected, atol=1e-3)


@pytest.mark.parametrize("weights", ["balanced", {"bad": 9, "good": 1}])
def test_class_weights_move_the_probabilities(weights):
    file = write_table("t.csv", {"x": np.zeros(400), "y": ["bad", *["good"] * 9] * 40})
    trainer = trained("logistic_regression", file, fit__class_weight=weights, fit__steps=200)
    assert np.asarray(trainer.model(np.zeros((1, 1))))[0, 0] == pytest.approx(0.5, abs=0.03)


def test_each_rule_for_a_threshold_does_what_it_says():
    chances = np.random.default_rng(0).beta(1, 3, 3000)
    y = np.random.default_rng(1).random(3000) < chances
    precision, recall, _ = metrics.precision_recall_curve(y, chances)
    said = chances >= threshold_by(Least(recall=0.9), y, chances)
    assert metrics.recall_score(y, said) == recall[recall >= 0.9].min()
    said = chances >= threshold_by(Least(precision=0.6), y, chances)
    assert metrics.precision_score(y, said) >= 0.6 and metrics.recall_score(y, said) == recall[precision >= 0.6].max()
    assert threshold_by(Costs(false_negative=4), y, chances) == 0.2


def test_the_interval_of_an_accuracy_is_wilsons():
    task, y = task_of(Outcome(task="multiclass", classes=list("abc"))), np.arange(50) % 3
    low, high = binomtest(45, 50).proportion_ci(method="wilson")
    assert task.interval(y, np.eye(3)[np.where(np.arange(50) < 5, (y + 1) % 3, y)]) == f"{low:.1%} to {high:.1%}"


def test_calibration_mends_an_unsure_model_inside_its_own_layers(digits):
    errors = []
    for calibrate in (False, True):
        trainer = trained("digits", calibrate=calibrate, fit__label_smoothing=0.4, fit__epochs=3)
        outputs = np.asarray(trainer.model(trainer.dataset.test.x))
        errors.append(calibration_error(outputs.max(axis=1), outputs.argmax(axis=1) == trainer.dataset.test.y))
    assert errors[0] > 0.25 and errors[1] < 0.05


def test_an_audit_of_a_table_finds_flipped_labels_and_copies_that_disagree(command):
    x = np.random.default_rng(0).normal(size=(300, 2)).round(4)
    x[:, 0] += np.sign(x[:, 0])
    x[299], y = x[100], (x[:, 0] > 0).astype(int)
    y[[7, 50]], y[299] = 1 - y[[7, 50]], 1 - y[100]
    file = write_table("t.csv", {"a": x[:, 0], "b": x[:, 1], "y": y})
    assert (
        command("audit", "--data", file, "--output", "a.csv", "--set", "fit.steps=60", "--set", "model.trees=false")[0]
        == 0
    )
    found = np.genfromtxt("a.csv", str, delimiter=",")
    assert found[0, :4].tolist() == ["input", "label", "suggested", "score"]
    assert set(found[1:4, 0]) == {"row 8", "row 51", "row 300"} and ["row 300", "row 101"] in found[:, [0, 4]].tolist()
