import keras
import numpy as np
import pytest

from zoo.formats.rounding import round_convolutions


@pytest.mark.parametrize("has_bias", [True, False])
def test_rounding_to_256_steps_leaves_each_channels_mean(has_bias):
    keras.utils.set_random_seed(0)
    convolution = keras.layers.Conv2D(32, 3, 2, "same", use_bias=has_bias)
    model = keras.Sequential([keras.Input((9, 9, 16)), convolution, keras.layers.BatchNormalization()])
    x = np.random.default_rng(0).random((20, 9, 9, 16), np.float32) + 5
    before = np.mean(model(x), axis=(0, 1, 2))
    round_convolutions(model, [x])
    steps = 127 * (kernel := convolution.kernel.numpy()) / np.abs(kernel).max(axis=(0, 1, 2))
    np.testing.assert_allclose(steps, steps.round(), atol=1e-3)
    np.testing.assert_allclose(np.mean(model(x), axis=(0, 1, 2)), before, atol=1e-4)
