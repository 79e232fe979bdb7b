import keras
import numpy as np
import pytest

import zoo

TARGETS = {
    "classes": (lambda tint: tint.argmax(axis=1), "accuracy"),
    "two classes": (lambda tint: (tint[:, 0] > tint[:, 1]).astype(int), "accuracy"),
    "tags": (lambda tint: (tint > 0.5).astype(int), "mean_average_precision"),
    "number": (lambda tint: 1000 + 50 * tint[:, 0], "r2"),
}
FROZEN = {"model.source": "resnet18", "model.weights": "random", "model.blocks": 2, "model.least_side": 1}


def solved(kind, **overrides):
    rng = np.random.default_rng(0)
    tint = rng.random((200, 3))
    x = (tint[:, None, None] * 200 + rng.random((200, 16, 16, 3)) * 50).astype(np.uint8)
    settings = FROZEN | {"plan": "frozen_is_enough", "data.task": "multilabel" if kind == "tags" else "auto"}
    return zoo.train("finetune", data=(x, TARGETS[kind][0](tint)), overrides=settings | overrides)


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
