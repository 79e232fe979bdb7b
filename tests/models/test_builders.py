import keras
import numpy as np
import pytest
from conftest import FROM_SCRATCH

import zoo
from zoo.config.loading import load_recipe
from zoo.models.building import build_model


@pytest.mark.parametrize("name", FROM_SCRATCH)
@pytest.mark.parametrize(
    ("shape", "outputs"), [((2, 3, 1), 3), ((28, 28), 10), ((150, 70, 3), 2), ((64,), 5), ((7,), 1)]
)
def test_a_builder_fits_any_input_and_classes(name, shape, outputs):
    model = zoo.build(name, input_shape=shape, outputs=outputs)
    found = np.asarray(model(np.random.default_rng(0).random((2, *shape)) * 255))
    assert found.shape == (2, outputs)
    assert outputs == 1 or np.allclose(found.sum(axis=1), 1, atol=1e-5)
    assert not model.compiled and model.count_params() < 2e7
    assert all(type(layer).__module__.startswith("keras.") for layer in model.layers)


@pytest.mark.parametrize(
    ("recipe", "count"),
    [
        ("mnist_softmax", 785 * 10),
        ("mnist_mlp", 50_890),
        ("mnist_small_cnn", 3_354),
        ("mnist_cnn", 26 * 32 + 801 * 64 + 3137 * 1024 + 1025 * 10),
        ("mnist_deep_cnn", 10 * 32 + 289 * 64 + 577 * 128 + (4 * 4 * 128 + 1) * 625 + 626 * 10),
        ("mnist_optimizers", 785 * 300 + 2 * 301 * 300 + 301 * 100 + 101 * 50 + 51 * 10),
    ],
)
def test_parameter_counts_are_the_textbooks(recipe, count):
    assert build_model(load_recipe(recipe).model, zoo.DataSpec((28, 28, 1), 10)).count_params() == count


@pytest.mark.parametrize("name", FROM_SCRATCH)
def test_the_shared_options_reach_every_builders_layers(name):
    options = {"activation": "leaky_relu", "leaky_slope": 0.3, "initializer": "he", "batch_norm": True}
    model = zoo.build(name, (12, 12, 1), 3, input_dropout=0.2, dropout=0.4, l1=0.1, l2=0.2, max_norm=2, **options)
    kinds = {type(layer).__name__: layer for layer in model.layers}
    first = next(layer for layer in model.layers if hasattr(layer, "kernel"))
    assert kinds["LeakyReLU"].negative_slope == 0.3 and "BatchNormalization" in kinds
    assert {layer.rate for layer in model.layers if isinstance(layer, keras.layers.Dropout)} >= {0.2, 0.4}
    assert isinstance(first.kernel_initializer, keras.initializers.HeNormal)
    kernels = [weight for weight in model.get_weights() if weight.ndim > 1]
    assert float(sum(model.losses)) == pytest.approx(sum((0.1 * abs(k) + 0.2 * k**2).sum() for k in kernels), rel=1e-4)


def test_stride_padding_and_pooling_shape_the_map():
    model = zoo.build("small_cnn", (29, 29, 1), 3, stride=2, padding="valid", pooling="average", pool=2)
    assert isinstance(model.get_layer("block1_pool"), keras.layers.AveragePooling2D)
    assert model.get_layer("block1_pool").output.shape == (None, 6, 6, 4)


def test_a_users_builder_has_the_options_of_its_signature():
    @zoo.register_model("test_net")
    def test_net(spec, *, width: int = 3):
        inputs, x = zoo.scaled_input(spec)
        return keras.Model(inputs, zoo.head(keras.layers.Dense(width)(x), spec))

    assert zoo.build("test_net", (4,), 2, width=5).count_params() == 5 * 5 + 6 * 2
    with pytest.raises(zoo.ZooError, match=r"model\.width"):
        zoo.build("test_net", (4,), 2, widht=5)
    with pytest.raises(zoo.ZooError, match="taken"):
        zoo.register_model("mlp")(test_net)


def test_a_model_too_large_for_memory_is_refused_with_the_estimate():
    with pytest.raises(zoo.ZooError, match=r"needs about 16,0\d\d\.\d GB"):
        zoo.build("mlp", (10,), 2, hidden=[10**6, 10**6])
