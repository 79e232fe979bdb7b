import csv
import io
from pathlib import Path

import numpy as np
import pytest
from conftest import dataset, write_table
from PIL import Image
from sklearn import metrics

import zoo
from zoo.estimator import ZooClassifier
from zoo.runs.card import Outcome
from zoo.tasks import task_of

X = np.random.default_rng(0).normal(size=(600, 3)).round(2)
Y, TAGS = (X > [0, 0.5, 1]).astype(int), ["dry", "rust", "spots"]
INPUTS = dict(zip("abc", X.T, strict=True))
FLAGS = INPUTS | dict(zip(TAGS, Y.T, strict=True))


def joined(mark):
    return [mark.join(np.array(TAGS)[row > 0]) for row in Y]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("tags")
    return zoo.train("table", data=write_table(home / "a.csv", FLAGS), target=",".join(TAGS), out=home / "run")


@pytest.mark.parametrize("mark", ["|", ";", " | "])
def test_a_column_of_joined_tags_is_the_same_as_a_column_for_each(mark):
    found = dataset("table", write_table("a.csv", INPUTS | {"tags": joined(mark)}))
    flags = dataset("table", write_table("b.csv", FLAGS), data__target=TAGS)
    assert (found.outcome.task, found.outcome.classes) == ("multilabel", TAGS)
    assert np.array_equal(found.train.y, flags.train.y) and np.array_equal(found.train.y, Y[found.train.rows])


def test_what_may_be_tags_or_classes_says_how_to_choose():
    write_table("a.csv", INPUTS | {"kind": np.resize(["fruit|apple", "fruit|pear", "root|beet"], 600)})
    with pytest.raises(zoo.ZooError, match=r"data\.task=multilabel, or --set data\.task=multiclass"):
        dataset("table", "a.csv")
    assert [dataset("table", "a.csv", data__task=task).spec.outputs for task in ("multilabel", "multiclass")] == [5, 3]


def test_the_scores_are_scikit_learns_and_each_threshold_has_the_best_f1():
    chances = 1 / (1 + np.exp(-X - np.random.default_rng(1).normal(size=X.shape)))
    task = task_of(task_of(Outcome(task="multilabel", classes=TAGS)).fitted(None, lambda: (Y, chances)))
    said = chances >= task.outcome.thresholds
    assert task.score(Y, chances, task.metrics[:3]) == pytest.approx(
        {
            "mean_average_precision": metrics.average_precision_score(Y, chances),
            "micro_f1": metrics.f1_score(Y, said, average="micro"),
            "macro_f1": metrics.f1_score(Y, said, average="macro"),
        }
    )
    for tag in range(3):
        precision, recall, _ = metrics.precision_recall_curve(Y[:, tag], chances[:, tag])
        best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-9))
        assert metrics.f1_score(Y[:, tag], said[:, tag]) == pytest.approx(best)


def test_a_run_of_tags_is_whole_and_predicts_and_evaluates(run, command):
    assert run.metrics["test"]["mean_average_precision"] > 0.98 and not run.card.missing
    assert "average precision</th>" in (run.path / "report.html").read_text()
    new = {"a": [2, -2, 2], "b": [2, -2, -2], "c": [-2, -2, 3]}
    assert zoo.Predictor(run.path).classify(new) == [["dry", "rust"], [], ["dry", "spots"]]
    rows = csv.DictReader(io.StringIO(command("predict", run.path, write_table("new.csv", new))[1]))
    assert [row["prediction"] for row in rows] == ["dry|rust", "", "dry|spots"]
    assert (
        zoo.evaluate(run.path, write_table("b.csv", new | {"t": ["rust;dry", "", "dry;spots"]}), target="t")["micro_f1"]
        == 1
    )
    assert zoo.export(run.path, "litert", "tags.tflite").exists()


def test_a_new_head_of_tags_can_be_saved(run):
    saved = zoo.save(zoo.replace_head(run.model, 2, activation="sigmoid"), "mine", like=run.path, classes=["x", "y"])
    assert (saved.card.task, saved.card.thresholds) == ("multilabel", [0.5, 0.5])


def test_a_search_an_ensemble_and_the_estimator_take_tags(command):
    arguments = ["table", "--data", write_table("a.csv", FLAGS), "--target", ",".join(TAGS), "--workers", 1]
    status, out, _ = command("search", *arguments, "--trials", 2, "--set=fit.epochs=5")
    assert status == 0 and "mean_average_precision" in out
    command(
        "train",
        *arguments,
        "--set=model.builder=ensemble",
        "--set=model.members=2",
        "--set=fit.epochs=20",
        "--out",
        "all",
    )
    assert zoo.Run("all").metrics["test"]["micro_f1"] > 0.9
    assert metrics.f1_score(Y, ZooClassifier(random_state=0).fit(X, Y).predict(X), average="macro") > 0.9


def test_images_have_tags_by_their_ids():
    Path("leaves").mkdir()
    for number, row in enumerate(Y[:90]):
        noise = np.random.default_rng(number).integers(0, 90, (16, 16, 3))
        Image.fromarray((noise + 150 * row).astype("uint8")).save(f"leaves/{number + 5}.png")
    write_table("labels.csv", {"id": range(5, 95), "tags": joined("|")[:90]})
    run = zoo.train(
        "images", data="labels.csv", overrides={"fit.steps": 100, "model.filters": [8], "fit.learning_rate": 0.03}
    )
    assert run.metrics["test"]["mean_average_precision"] > 0.95 and (run.path / "samples.png").exists()
