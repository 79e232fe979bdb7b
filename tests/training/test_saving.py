import keras
import numpy as np
import pytest

import zoo


def test_a_users_own_fit_becomes_a_run(digits_run, digits):
    model = zoo.freeze(zoo.replace_head(digits_run.model, outputs=3))
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(digits[0][:64], digits[1][:64] % 3, epochs=2, verbose=0)
    run = zoo.save(model, "mine", like=digits_run.path, classes=["x", "y", "z"])
    predictor = zoo.Predictor("mine")
    assert predictor.classes == ["x", "y", "z"] and run.card.input == digits_run.card.input and len(run.history) == 2
    np.testing.assert_allclose(predictor.predict(digits[0][:5]), model(digits[0][:5]), atol=1e-5)
    assert not run.card.missing and zoo.export("mine", "h5", "mine.h5").exists()
    for arguments, words in (({"path": "mine"}, "not empty"), ({"path": "other", "classes": ["x"]}, "3 classes")):
        with pytest.raises(zoo.ZooError, match=words):
            zoo.save(model, **arguments)


@pytest.mark.parametrize(
    ("activation", "stated", "task"),
    [(None, None, "regression"), ("sigmoid", None, "binary"), ("sigmoid", "regression", "regression")],
)
def test_the_task_follows_from_the_last_activation_and_not_from_outputs(activation, stated, task):
    last = keras.layers.Dense(
        1, activation, kernel_initializer="zeros", bias_initializer=keras.initializers.Constant(0.5)
    )
    assert zoo.save(keras.Sequential([keras.Input((4,)), last]), "run", task=stated).card.task == task
