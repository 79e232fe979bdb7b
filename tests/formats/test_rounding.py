import keras
import numpy as np
import pytest

from zoo.formats.rounding import round_convolutions


@pytest.mark.parametrize("has_bias", [True, False])
@pytest.mark.parametrize("groups", [1, 2, "depthwise"])
def test_rounding_to_256_steps_leaves_each_channels_mean(groups, has_bias):
    keras.utils.set_random_seed(0)
    if groups == "depthwise":
        convolution = keras.layers.DepthwiseConv2D(9, 2, "same", use_bias=has_bias)
    else:
        convolution = keras.layers.Conv2D(32, 3, 2, "same", groups=groups, use_bias=has_bias)
    model = keras.Sequential([keras.Input((9, 9, 16)), convolution, keras.layers.BatchNormalization()])
    x = np.random.default_rng(0).random((20, 9, 9, 16), np.float32) + 5
    before = np.mean(model(x), axis=(0, 1, 2))
    round_convolutions(model, [x], for_litert=True)
    kernel = convolution.kernel.numpy().reshape(-1, len(before))
    steps = 127 * kernel / np.abs(kernel).max(axis=0)
    np.testing.assert_allclose(steps, steps.round(), atol=1e-3)
    np.testing.assert_allclose(np.mean(model(x), axis=(0, 1, 2)), before, atol=1e-4)
