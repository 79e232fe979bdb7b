"""The benchmark's 20 trials in KerasTuner, and then the best one trained again and saved."""

import keras
import keras_tuner
from mnist_files import read


def build(settings: keras_tuner.HyperParameters) -> keras.Model:
    hidden = keras.layers.Dense(settings.Choice("units", [32, 64, 96, 128]), activation="relu")
    model = keras.Sequential(
        [keras.Input((28, 28, 1)), keras.layers.Flatten(), hidden, keras.layers.Dense(10, activation="softmax")]
    )
    rate = settings.Choice("rate", [0.0001, 0.0003, 0.001, 0.003, 0.01])
    model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


data, options = read("train"), {"epochs": 3, "batch_size": 32, "validation_split": 0.3, "verbose": 0}
tuner = keras_tuner.GridSearch(build, "val_accuracy", overwrite=True, directory="tuner")
tuner.search(*data, **options)
best = build(tuner.get_best_hyperparameters()[0])
best.fit(*data, **options)
best.save("tuner.keras")
