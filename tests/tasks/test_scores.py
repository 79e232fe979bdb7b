import re

import numpy as np
import pytest
from conftest import BUILDERS, ROOT, untrained
from sklearn import metrics

from zoo.runs.card import Outcome
from zoo.tasks import TASKS, task_of
from zoo.training.scoring import held_out_outputs, make_card


def test_scores_are_scikit_learns():
    rng = np.random.default_rng(0)
    y, chances = rng.integers(0, 4, 300), rng.dirichlet(np.ones(4), 300)
    said = chances.argmax(axis=1)
    expected = {
        "accuracy": metrics.accuracy_score(y, said),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, said),
        "precision": metrics.precision_score(y, said, average="macro"),
        "f1": metrics.f1_score(y, said, average="macro"),
        "log_loss": metrics.log_loss(y, chances),
        "top_3_accuracy": metrics.top_k_accuracy_score(y, chances, k=3),
        "roc_auc": metrics.roc_auc_score(y, chances, multi_class="ovr"),
    }
    assert task_of(Outcome(task="multiclass", classes=list("abcd"))).score(y, chances, expected) == pytest.approx(
        expected
    )
    values = chances + rng.normal(size=chances.shape)
    expected = {"r2": metrics.r2_score(values, chances), "mae": metrics.mean_absolute_error(values, chances)}
    assert task_of(Outcome(task="regression")).score(values, chances, expected) == pytest.approx(expected)


def test_the_threshold_for_a_rare_class_has_the_best_f1():
    chances = np.random.default_rng(0).beta(1, 12, 2000)
    y = (np.random.default_rng(1).random(2000) < chances).astype(int)
    threshold = (
        task_of(Outcome(task="binary", classes=["0", "1"], positive="1"))
        .fitted(None, lambda: (y, chances[:, None]))
        .threshold
    )
    precision, recall, _ = metrics.precision_recall_curve(y, chances)
    assert metrics.f1_score(y, chances >= threshold) == pytest.approx(
        np.max(2 * precision * recall / (precision + recall + 1e-12))
    )


@pytest.mark.parametrize(("y", "words"), [([0] * 600, "cannot judge"), ([0] * 600 + [1], "balanced accuracy 50.00%")])
def test_a_headline_does_not_flatter_a_model_that_ignores_a_rare_class(y, words):
    task, y = task_of(Outcome(task="binary", classes=["ok", "defect"])), np.array(y)
    headline = task.headline(task.score(y, np.tile([0.99, 0.01], (len(y), 1)), task.metrics), y)
    assert words in headline and not headline.startswith("accuracy")


@pytest.mark.parametrize("seed", range(4))
def test_a_model_of_noise_is_called_no_better_than_guessing(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(300, 5)), rng.integers(0, 2 + seed % 2, 300)
    for labels, is_noise in ((y, True), (np.where(x[:, 0] > 0.5, 1, np.where(x[:, 0] < -0.5, 0, y)), False)):
        trainer = untrained("table", (x, labels), fit__steps=100)
        done = trainer.run()
        card = make_card(trainer.recipe, trainer.dataset, done, held_out_outputs(done, trainer.dataset))
        assert ("no better than a constant guess" in " ".join(card.notes)) == is_noise


def test_only_the_tasks_know_which_task_it_is_and_nothing_tests_a_builders_name():
    names = "|".join([*TASKS, *BUILDERS])
    compared = re.compile(rf'(==|!=| in) [(\[{{]?"({names})"|"({names})" (==|!=|in )')
    files = [path for path in (ROOT / "zoo").rglob("*.py") if "tasks" not in path.parts]
    assert len(files) > 100 and [path.name for path in files if compared.search(path.read_text())] == []
