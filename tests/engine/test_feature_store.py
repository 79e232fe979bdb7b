import keras
import numpy as np
import pytest

import zoo
from zoo._utils.cache import cache_folder
from zoo.data.examples import Examples
from zoo.engine import feature_store
from zoo.engine.evaluation import Evaluator
from zoo.engine.feature_store import stored_features
from zoo.engine.passes import graph_forward
from zoo.surgery.graph import graph_of


def examples(x):
    return Examples(x, np.arange(len(x)), np.zeros(len(x)))


@pytest.fixture
def computed(monkeypatch, tmp_path):
    """The distinct rows that each pass of a backbone was given."""
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))
    counts, computer = [], feature_store._computer

    def counting(*arguments):
        return lambda some: counts.append(len(some)) or computer(*arguments)(some)

    monkeypatch.setattr(feature_store, "_computer", counting)
    return counts


def test_only_new_pictures_are_computed_and_a_changed_backbone_starts_again(computed):
    x = np.random.default_rng(0).integers(0, 256, (12, 40, 40, 3), np.uint8)
    layers = keras.layers
    model = keras.Sequential(
        [keras.Input((40, 40, 3)), layers.Rescaling(0.01), layers.Conv2D(64, 3), layers.GlobalMaxPooling2D()]
    )

    def check(pictures):
        np.testing.assert_allclose(
            stored_features(graph_of(model), examples(pictures), False), model(pictures), atol=1e-4
        )

    for pictures in (x[:9], x[::-1], x[3:]):
        check(pictures)
    assert computed == [9, 3]
    model.layers[0].scale = 0.02
    check(x)
    model.layers[1].bias.assign(np.ones(64))
    check(x)
    for path in cache_folder("features").rglob("features.npy"):
        path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    check(x)
    assert computed == [9, 3, 12, 12, 12]


def test_a_layer_that_onnx_runtime_is_not_given_is_computed_by_keras():
    layers, x = keras.layers, np.random.default_rng(0).random((3, 9, 9, 1), np.float32)
    model = keras.Sequential([keras.Input((9, 9, 1)), layers.Conv2D(2, 3, dilation_rate=2), layers.Flatten()])
    np.testing.assert_allclose(stored_features(graph_of(model), examples(x), False), model(x), atol=1e-5)


def test_a_transformer_in_bfloat16_is_close_to_float32_and_not_the_same():
    model = zoo.build("transfer", (32, 32, 3), 2, source="vit_tiny", weights="random", blocks=3, pooling="stages")
    graph = graph_of(keras.Model(model.input, model.get_layer("features").output))
    x = np.random.default_rng(0).integers(0, 256, (4, 32, 32, 3), np.uint8)
    whole, half = (Evaluator(graph_forward(graph, each)).outputs(examples(x)) for each in (False, True))
    assert 0 < np.linalg.norm(half - whole) < 0.03 * np.linalg.norm(whole)
