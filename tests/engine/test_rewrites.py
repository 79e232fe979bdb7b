"""All that makes a CPU quicker changes no result."""

import keras
import numpy as np
import pytest
from conftest import BUILDERS, built, python, trained

from zoo._utils.libraries import tf, uses_onednn
from zoo.engine import strategy
from zoo.engine.cpu import stand_ins, strips, token_products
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


def mobile_block(x):
    for size, stride, padding, activation in (
        (5, 2, "same", "hard_silu"),
        (3, 2, "valid", "silu"),
        (5, 1, "same", "mish"),
    ):
        x = keras.layers.DepthwiseConv2D(size, stride, padding)(x)
        x = keras.layers.Activation(activation)(keras.layers.BatchNormalization(trainable=stride == 2)(x))
    x = keras.layers.Multiply()([x, keras.layers.GlobalAveragePooling2D(keepdims=True)(x)])
    return keras.layers.Conv2D(8, 3, 2, "same")(keras.layers.Conv2D(128, 1)(x))


def token_block(x):
    x = keras.layers.LayerNormalization()(keras.layers.Reshape((128, 24))(x))
    return keras.layers.Activation("gelu")(keras.layers.Dense(16)(x))


def recurrent_block(x):
    x = keras.layers.Bidirectional(keras.layers.LSTM(5, return_sequences=True))(keras.layers.Reshape((12, 256))(x))
    _, *states = keras.layers.LSTM(4, return_state=True)(x)
    return keras.layers.LSTM(4, go_backwards=True)(x, initial_state=states)


@pytest.mark.parametrize("block", [mobile_block, token_block, recurrent_block])
def test_fused_kernels_and_rerouted_gradients_are_those_of_the_stock_layers(block, monkeypatch):
    for module in (stand_ins, token_products):
        monkeypatch.setattr(module, "VALUES_THAT_REPAY_A_KERNEL", 0)
    keras.utils.set_random_seed(0)
    x = keras.layers.Flatten()(block(keras.layers.Rescaling(1 / 255)(inputs := keras.Input((32, 32, 3)))))
    model = keras.Model(inputs, keras.layers.Dense(2, name="logits")(x))
    (_, *rewritten), (_, *halved) = outputs_and_gradients(model), outputs_and_gradients(model, half=True)
    monkeypatch.setenv("ZOO_REWRITES", "off")
    _, *plain = outputs_and_gradients(model)
    assert max(map(gap, rewritten, plain, strict=True)) < 1e-4 and max(map(gap, halved, plain, strict=True)) < 0.1


@pytest.mark.parametrize("seed", range(12))
def test_a_wide_kernel_in_strips_gives_the_stock_layers_outputs_and_gradients(seed):
    rng, rank, padding = np.random.default_rng(seed), seed % 2 + 1, ("same", "valid", "causal")[seed % 3]
    size = (2, int(rng.integers(14, 30)))[-rank:]
    step = {"dilation_rate": 2} if seed % 5 == 0 else {"strides": (2, int(rng.integers(1, 15)))[-rank:]}
    kind, padding = (
        (keras.layers.Conv1D, padding) if rank == 1 else (keras.layers.Conv2D, padding.replace("causal", "same"))
    )
    layer = kind(3, size, padding=padding, activation="tanh", bias_initializer="normal", **step)
    x = tf.constant(rng.normal(size=(2, *(5, int(rng.integers(60, 90)))[-rank:], 2)), "float32")
    model = keras.Sequential([keras.Input((*[None] * rank, 2)), layer])

    def results(run):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = run(x)
        return [y, *tape.gradient(y, [x, layer.kernel.value])]

    in_strips = tf.function(
        lambda x: forward_of(model)([x], True).output, [tf.TensorSpec(model.input_shape)], autograph=False
    )
    assert strips.is_wide(layer) == uses_onednn()
    for found, expected in zip(results(in_strips), results(model), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_the_gradients_are_right_where_tensorflow_has_no_onednn_too():
    test = f"{__file__}::{test_fused_kernels_and_rerouted_gradients_are_those_of_the_stock_layers.__name__}"
    done = python("-P", "-m", "pytest", f"{test}[mobile_block]", TF_ENABLE_ONEDNN_OPTS="0")
    assert done.returncode == 0, done.stdout


def test_dropout_of_large_tensors_passes_the_gradient_of_just_what_it_keeps():
    layer, x = keras.layers.Dropout(0.25), tf.ones((4, 20_000))
    model = keras.Sequential([keras.Input((20_000,)), layer])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = forward_of(model)([x], training=True).output
    assert np.array_equal(tape.gradient(y, x), y) and np.mean(y == 0) == pytest.approx(0.25, abs=0.01)
