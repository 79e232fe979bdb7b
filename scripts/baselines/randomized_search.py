"""The textbook's randomized search on the digits 0-4, over "zoo", "keras" or "sklearn". Prints the test accuracy."""

import sys
from typing import Any

import numpy as np
from mnist_files import read
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import RandomizedSearchCV
from sklearn.neural_network import MLPClassifier

UNITS, BATCH_SIZES, RATES = [10, 30, 50, 70, 90, 100, 120, 140, 160], [10, 50, 100, 500], [0.01, 0.02, 0.05, 0.1]


class PlainKeras(ClassifierMixin, BaseEstimator):
    def __init__(
        self,
        units: int = 100,
        batch_size: int = 20,
        learning_rate: float = 0.01,
        activation: str = "relu",
        leaky_slope: float = 0.1,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, x: np.ndarray, y: np.ndarray) -> PlainKeras:
        import keras

        self.classes_, stack = np.unique(y), [keras.Input(x.shape[1:])]
        for _ in range(5):
            leaky = self.activation == "leaky_relu"
            stack += [keras.layers.Dense(self.units, kernel_initializer="lecun_normal")]
            stack += [keras.layers.LeakyReLU(self.leaky_slope) if leaky else keras.layers.Activation(self.activation)]
        self.model_ = keras.Sequential([*stack, keras.layers.Dense(5, activation="softmax")])
        self.model_.compile(keras.optimizers.Adam(self.learning_rate), "sparse_categorical_crossentropy")
        self.model_.fit(x, y, self.batch_size, verbose=0)
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.model_.predict(x, verbose=0).argmax(axis=1)


def low_digits(prefix: str, skipped: int) -> tuple[np.ndarray, np.ndarray]:
    x, y = (each[skipped:] for each in read(prefix))
    return x[y < 5].reshape(-1, 784), y[y < 5]


who, with_norm = sys.argv[2], "batch_norm" in sys.argv
common: dict[str, Any] = {"units": UNITS, "batch_size": BATCH_SIZES, "learning_rate": RATES}
common |= {"batch_norm_momentum": [0.9, 0.95, 0.98, 0.99, 0.999]} if with_norm else {}
space: Any = [
    common | {"activation": ["relu", "elu"]},
    common | {"activation": ["leaky_relu"], "leaky_slope": [0.01, 0.1]},
]
if who == "zoo":
    from zoo.estimator import ZooClassifier

    estimator = ZooClassifier(
        5, epochs=1, batch_norm=with_norm, early_stopping=False, random_state=0, recipe="mnist_low"
    )
elif who == "keras":
    estimator = PlainKeras()
else:
    estimator = MLPClassifier(max_iter=1, random_state=0)
    space = {
        "hidden_layer_sizes": [(units,) * 5 for units in UNITS],
        "batch_size": BATCH_SIZES,
        "learning_rate_init": RATES,
    }
search = RandomizedSearchCV(estimator, space, n_iter=10, cv=3 if with_norm else 5, random_state=0)
print(search.fit(*low_digits("train", 5000)).score(*low_digits("t10k", 0)))
