import numpy as np
import pytest
from conftest import changed_by, same_weights

import zoo


def test_replace_head_copies_and_leaves_the_model_as_it_was(digits_run, digits):
    original = zoo.load(digits_run.path)
    model = zoo.freeze(zoo.replace_head(original, outputs=5))
    assert np.asarray(model(digits[0][:2])).sum(axis=1) == pytest.approx(1) and model.output_shape == (None, 5)
    assert np.array_equal(model.get_weights()[0], original.get_weights()[0])
    zoo.unfreeze(model).compile("adam", "sparse_categorical_crossentropy")
    model.fit(digits[0][:32], digits[1][:32] % 5, verbose=0)
    assert same_weights(original, digits_run.model) and all(layer.trainable for layer in original.layers)


def test_freezing_a_compiled_model_takes_effect_and_batch_norm_stays_fixed(digits_run, digits):
    model = zoo.load(digits_run.path)
    model.compile("adam", "sparse_categorical_crossentropy")

    def fit():
        model.fit(digits[0][:32], digits[1][:32], verbose=0)

    fit()
    zoo.freeze(model, until="block2")
    assert changed_by(fit, model) == ["block3", "head"]
    model.trainable = False
    zoo.freeze(model)
    assert changed_by(fit, model) == ["head"]
    statistics = model.get_layer("block2_norm").get_weights()
    zoo.unfreeze(model, "block2")
    assert changed_by(fit, model) == ["block2", "block3", "head"]
    assert all(map(np.array_equal, statistics, model.get_layer("block2_norm").get_weights(), strict=True))
    with pytest.raises(zoo.ZooError, match="block1, block2, block3"):
        zoo.freeze(model, until="block7")
