"""Each layer that is written directly gives what Keras gives, and any other is traced."""

import keras
import numpy as np
import pytest

from zoo.formats.master import Master
from zoo.formats.onnx_files.direct import direct_model
from zoo.formats.onnx_files.sketch import NoRule
from zoo.formats.onnx_files.writing import answers_of, onnx_model
from zoo.surgery.graph import graph_of

layers = keras.layers
ON_MAPS = [
    lambda x: layers.Conv2D(4, (2, 3), strides=2, padding="same", activation="hard_silu")(x),
    lambda x: layers.Conv2D(3, 3)(layers.ZeroPadding2D(((2, 1), (0, 2)))(x)),
    lambda x: layers.DepthwiseConv2D(3, padding="same", depth_multiplier=2, use_bias=False)(x),
    lambda x: layers.BatchNormalization(scale=False)(x),
    lambda x: layers.LayerNormalization()(x),
    lambda x: layers.MaxPooling2D(2, 1)(layers.ZeroPadding2D(1)(x)),
    lambda x: layers.MaxPooling2D(3, 2, "same")(x),
    lambda x: layers.AveragePooling2D(3, 2, "same")(x),
    lambda x: layers.Resizing(5, 9)(x),
    lambda x: layers.Dense(3, "gelu")(x),
    lambda x: layers.Rescaling(np.linspace(-1, 2, x.shape[-1]).tolist(), 0.5)(x),
    lambda x: layers.Concatenate()([x, layers.Conv2D(1, 1, activation="elu")(x)]),
    lambda x: layers.Multiply()([x, layers.GlobalMaxPooling2D(keepdims=True)(x)]),
    lambda x: layers.Average()([layers.ReLU(2.0)(x), layers.LeakyReLU(0.2)(x), layers.Softmax()(x)]),
    lambda x: layers.UnitNormalization()(x),
]


def with_random_weights(inputs, x, rng):
    model = keras.Model(inputs, layers.Flatten()(x))
    for weight in model.weights:
        weight.assign(
            rng.uniform(0.5, 1.5, weight.shape) if "variance" in weight.name else rng.normal(0, 0.5, weight.shape)
        )
    return model, [rng.normal(size=(3, *inputs.shape[1:])).astype("float32")]


@pytest.mark.parametrize("seed", range(15))
def test_random_stacks_of_layers_give_kerass_outputs(seed):
    rng = np.random.default_rng(seed)
    x = inputs = keras.Input((7, 10, rng.choice([1, 3]).item()))
    for place in (seed, *rng.integers(len(ON_MAPS), size=4)):
        x = ON_MAPS[place](x)
    model, sample = with_random_weights(inputs, x, rng)
    found = answers_of(direct_model(graph_of(model), inputs.shape[1:]).SerializeToString(), sample)
    np.testing.assert_allclose(found, model(sample[0]), atol=1e-4, rtol=1e-3)


ON_SEQUENCES = [
    lambda: layers.LSTM(3, return_sequences=True),
    lambda: layers.LSTM(3, go_backwards=True),
    lambda: layers.GRU(3),
    lambda: layers.GRU(3, reset_after=False, return_sequences=True),
    lambda: layers.SimpleRNN(3),
    lambda: layers.Bidirectional(layers.LSTM(2)),
    lambda: layers.Bidirectional(layers.GRU(2, return_sequences=True), merge_mode="sum"),
    lambda: layers.Conv1D(2, 4, strides=2, padding="same", activation="relu"),
    lambda: layers.Conv1D(2, 3, dilation_rate=2, padding="causal", groups=2, use_bias=False),
    lambda: layers.MaxPooling1D(2),
    lambda: layers.AveragePooling1D(3, 2, padding="same"),
    lambda: layers.GlobalMaxPooling1D(),
]


@pytest.mark.parametrize("layer", ON_SEQUENCES)
def test_layers_over_sequences_give_kerass_outputs(layer):
    rng, inputs = np.random.default_rng(0), keras.Input((7,), dtype="int32")
    model = with_random_weights(inputs, layer()(layers.Embedding(9, 4)(inputs)), rng)[0]
    words = rng.integers(9, size=(3, 7))
    found = answers_of(direct_model(graph_of(model), (7,)).SerializeToString(), [words.astype("float32")])
    np.testing.assert_allclose(found, model(words), atol=1e-5)


def test_a_layer_with_no_rule_is_traced():
    inputs = keras.Input((7, 10, 3))
    x = layers.Conv2D(2, 3, dilation_rate=2, activation="gelu")(layers.UpSampling2D()(inputs))
    model, sample = with_random_weights(inputs, x, np.random.default_rng(0))
    with pytest.raises(NoRule):
        direct_model(graph_of(model), (7, 10, 3))
    found = answers_of(onnx_model(Master(model, sample, {"classes": []})).SerializeToString(), sample)
    np.testing.assert_allclose(found, model(sample[0]), atol=1e-4)
