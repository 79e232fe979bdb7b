"""A user's own losses and metrics in a recipe."""

import keras
import numpy as np
import pytest
from conftest import same_weights, trained
from sklearn.metrics import matthews_corrcoef

import zoo
from zoo.config import registry

X = np.random.default_rng(0).normal(size=(400, 2))
Y = X[:, 0] + np.random.default_rng(1).normal(size=400)


def pinball(y_true, y_pred, share=0.5):
    return keras.ops.maximum(share * (y_true - y_pred), (share - 1) * (y_true - y_pred))


class Huber(keras.losses.Huber):
    pass


def matthews(y_true, y_pred):
    return matthews_corrcoef(y_true.argmax(1), y_pred.argmax(1))


class Absolute(keras.metrics.MeanAbsoluteError):
    pass


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    """For these tests only. What stays registered would be sent to the workers of others."""
    for each in (registry.losses, registry.metrics):
        monkeypatch.setattr(each, "entries", {})
    zoo.register_loss("test_pinball")(pinball)
    zoo.register_loss("test_binary_huber")(Huber)
    zoo.register_metric("test_matthews")(matthews)
    zoo.register_metric("test_absolute", higher_is_better=False)(Absolute)


def test_a_function_is_a_loss_with_the_recipes_arguments():
    trainer = trained("linear_regression", (X, Y), fit__loss={"name": "test_pinball", "share": 0.9})
    train = trainer.dataset.train
    assert np.mean(train.y < trainer.model.predict_on_batch(train.x)) == pytest.approx(0.9, abs=0.03)
    with pytest.raises(zoo.ZooError, match=r'Did you mean "fit.loss.share"'):
        trained("linear_regression", (X, Y), fit__loss={"name": "test_pinball", "shar": 0.9})


def test_a_class_trains_as_the_stock_loss_that_it_extends():
    settings = [
        {"fit__loss": {"name": name, "delta": 0.3}, "fit__steps": 20} for name in ("test_binary_huber", "huber")
    ]
    assert same_weights(*(trained("linear_regression", (X, Y), **each).model for each in settings))


def test_a_metric_is_in_the_history_and_the_card():
    run = zoo.train("digits", overrides={"fit.steps": 9, "fit.metrics": ["test_matthews"]}, verbose=False)
    assert 0 < run.metrics["test"]["test_matthews"] < run.metrics["test"]["accuracy"]
    assert run.history["val_test_matthews"][-1] == pytest.approx(run.metrics["validation"]["test_matthews"], abs=0.02)


def test_early_stopping_knows_which_way_a_metric_is_better():
    rule = {"monitor": "val_test_absolute", "patience": 2}
    settings = {"fit__early_stopping": rule, "fit__metrics": ["mae"], "data__validation": 0.2, "fit__steps": 30}
    history = trained("linear_regression", (X, Y), **settings).record.history
    assert len(history) > 3 and all(row["val_test_absolute"] == pytest.approx(row["val_mae"], 1e-4) for row in history)


def test_a_name_of_the_zoos_own_is_refused():
    with pytest.raises(zoo.ZooError, match="taken"):
        zoo.register_metric("accuracy")
