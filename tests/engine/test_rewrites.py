"""All that makes a CPU quicker changes no result."""

import keras
import numpy as np
import pytest
from conftest import BUILDERS, built, trained

from zoo._utils.libraries import tf
from zoo.engine import strategy
from zoo.engine.cpu.forward import RewrittenForward
from zoo.engine.passes import forward_of


def outputs_and_gradients(model, half=False):
    rng, forward = np.random.default_rng(0), forward_of(model, half)
    inputs = [tf.constant(rng.random((8, 32, 32, 3), "float32") * 255) for _ in model.inputs]
    with tf.GradientTape() as tape:
        passed = forward(inputs, training=True)
        loss = keras.ops.mean(passed.logits[:, 0])
    gradients = tape.gradient(loss, [weight.value for weight in model.trainable_weights])
    return type(forward), np.ravel(passed.logits), np.concatenate([np.ravel(each) for each in gradients])


def gap(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("name", BUILDERS)
def test_a_builder_computes_the_same_with_the_rewrites_off_and_nearly_the_same_in_bfloat16(name, monkeypatch):
    model = built(name)
    for layer in model.layers:
        if isinstance(layer, keras.layers.Dropout):
            layer.rate = 0
    (kind, *rewritten), (_, *halved) = outputs_and_gradients(model), outputs_and_gradients(model, half=True)
    monkeypatch.setenv("ZOO_REWRITES", "off")
    plain_kind, *plain = outputs_and_gradients(model)
    assert kind is RewrittenForward and plain_kind is not RewrittenForward
    assert gap(rewritten[0], plain[0]) < 1e-3 and gap(rewritten[1], plain[1]) < 1e-2
    assert gap(halved[0], plain[0]) < 0.05 and gap(halved[1], plain[1]) < 0.3


@pytest.mark.parametrize("builder", ["small_cnn", "fast_cnn"])
def test_training_gives_the_same_weights_with_the_rewrites_off(builder, monkeypatch):
    monkeypatch.setattr(strategy, "STEPS_THAT_REPAY_XLA", 0)
    settings = {"model__builder": builder, "fit__steps": 8, "fit__optimizer": {"name": "adam", "epsilon": 1e-3}}
    rewritten = trained(**settings, fit__augment=False, fit__precision="float32").model
    monkeypatch.setenv("ZOO_REWRITES", "off")
    plain = trained(**settings, fit__augment=False, fit__precision="float32").model
    for a, b in zip(rewritten.get_weights(), plain.get_weights(), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4)
