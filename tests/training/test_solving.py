import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from conftest import paint, trained

import zoo
from zoo.models.whitening import set_whitening, whitening

TARGETS = {
    "classes": (lambda tint: tint.argmax(axis=1), "accuracy"),
    "two classes": (lambda tint: (tint[:, 0] > tint[:, 1]).astype(int), "accuracy"),
    "tags": (lambda tint: (tint > 0.5).astype(int), "mean_average_precision"),
    "number": (lambda tint: 1000 + 50 * tint[:, 0], "r2"),
}
FROZEN = {"model.source": "resnet18", "model.weights": "random", "model.blocks": 2, "model.least_side": 1}


def tinted(kind):
    rng = np.random.default_rng(0)
    tint = rng.random((200, 3))
    x = (tint[:, None, None] * 200 + rng.random((200, 16, 16, 3)) * 50).astype(np.uint8)
    return x, TARGETS[kind][0](tint)


def solved(kind, **overrides):
    settings = FROZEN | {"plan": "frozen_is_enough", "data.task": "multilabel" if kind == "tags" else "auto"}
    return zoo.train("finetune", data=tinted(kind), overrides=settings | overrides)


@pytest.mark.parametrize("kind", TARGETS)
def test_a_solved_head_learns_each_task_and_the_history_is_the_saved_models(kind):
    run = solved(kind, **{"fit.precision": "float32"})
    (row,) = run.history
    name = next(key for key in row if key.startswith("val_") and key != "val_loss")
    assert row[name] == pytest.approx(run.metrics["validation"][name.removeprefix("val_")], rel=1e-3)
    assert run.metrics["test"][TARGETS[kind][1]] > 0.85 and not run.card.missing


def test_a_setting_that_needs_steps_gets_them():
    assert len(solved("classes", **{"fit.epochs": 3}).history) == 3


def test_callbacks_are_called():
    epochs = []
    callback = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, _: epochs.append(epoch))
    x, y = np.random.default_rng(0).integers(0, 256, (40, 16, 16, 3), np.uint8), np.arange(40) % 2
    settings = FROZEN | {"plan": "frozen_is_enough", "fit.auto_steps": 3}
    zoo.train("finetune", data=(x, y), overrides=settings, callbacks=[callback])
    assert epochs == [0, 1, 2]


def test_every_picture_is_trained_on_and_none_is_scored_later_as_unseen():
    run = solved("classes", **{"data.test": 0})
    assert run.card.data.examples == {"train": 200, "validation": 200, "test": 0}
    assert run.metrics["validation"]["accuracy"] > 0.85
    with pytest.raises(zoo.ZooError, match="trained on all"):
        zoo.evaluate(run.path, tinted("classes"))


def test_a_student_learns_from_its_teacher_and_from_unlabelled_pictures():
    folder = paint("photos", {"red": 12, "green": 12, "blue": 12})
    shutil.copytree(folder, paint("more", {"any": 5}, seed=1) / "again")
    Path("teacher.toml").write_text(
        'extends = "images"\nmodel.filters = [8]\nfit = { steps = 40, learning_rate = 0.03 }'
    )
    settings = FROZEN | {"fit.teacher": "teacher.toml", "fit.freeze": 1, "fit.steps": 5, "fit.views": 20}
    trainer = trained("finetune_small", folder, data__unlabelled="more", **settings)
    found = trainer.dataset
    assert len(found.unlabelled) == 5 + len(found.train)
    assert np.array_equal(np.argmax(trainer.model(found.test.x), axis=1), found.test.y)


def test_whitening_plays_down_how_pictures_of_one_class_differ():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 10
    x = rng.normal(size=(10, 200))[y] + 0.1 * rng.normal(size=(300, 200))
    x[:, :3] += 30 * rng.normal(size=(300, 3))
    model = keras.Model(inputs := keras.Input((200,)), whitening(200)(inputs))
    set_whitening(model, x[y < 5], y[y < 5])
    hits = []
    for rows in (x, np.asarray(model(x))):
        rows = keras.utils.normalize(rows[y >= 5])
        hits.append(np.mean((rows @ rows[:5].T).argmax(axis=1) == y[y >= 5] - 5))
    assert hits[0] < 0.6 and hits[1] == 1
