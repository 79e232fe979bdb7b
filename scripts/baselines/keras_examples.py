"""Eight models of the kinds in Keras's own examples, each with data of its usual shape. No recipe uses any of them.

    python keras_examples.py DATA NAME stock|zoo [PRECISION]

It prints the seconds of five epochs, compiling included, and the last validation loss. Text and tables are made up.
"""

import json
import sys
import time
from typing import Any

import keras
import numpy as np
from keras import layers
from mnist_files import read

RNG = np.random.default_rng(0)
SPARSE = "sparse_categorical_crossentropy"
Example = tuple[keras.Model, Any, Any, int]
"""A compiled model, x, y and the batch size."""


def compiled(model: keras.Model, optimizer: str, loss: str) -> keras.Model:
    model.compile(optimizer, loss, metrics=["accuracy"])
    return model


def stack(shape: tuple[int, ...], *stacked: keras.Layer, dtype: str = "float32") -> keras.Model:
    return keras.Sequential([keras.Input(shape, dtype=dtype), *stacked])


def digits(count: int) -> tuple[np.ndarray, np.ndarray]:
    x, y = read("train")
    return x[:count], y[:count]


def reviews(count: int, length: int, words: int) -> tuple[np.ndarray, np.ndarray]:
    """Words as frequent as Zipf's law has them. A review is positive if it has more of one word than of another."""
    x = np.minimum(RNG.zipf(1.2, (count, length)), words - 1).astype("int32")
    return x, ((x == 3).sum(axis=1) > (x == 4).sum(axis=1)).astype("float32")


def mlp() -> Example:
    hidden = (layers.Dense(64, activation="relu") for _ in range(2))
    model = stack((28, 28, 1), layers.Flatten(), *hidden, layers.Dense(10, activation="softmax"))
    return compiled(model, "rmsprop", SPARSE), *digits(60_000), 64


def wide_and_deep() -> Example:
    sizes, count = {"area": 4, "soil": 40, "shop": 300}, 100_000
    x = {name: RNG.integers(0, size, count, "int32") for name, size in sizes.items()}
    x["numbers"] = RNG.normal(size=(count, 10)).astype("float32")
    inputs = {name: keras.Input(values.shape[1:], dtype=values.dtype.name, name=name) for name, values in x.items()}
    wide = [layers.CategoryEncoding(size, "one_hot")(inputs[name]) for name, size in sizes.items()]
    deep = [layers.Embedding(size, int(size**0.5))(inputs[name]) for name, size in sizes.items()]
    deep = layers.Concatenate()([inputs["numbers"], *deep])
    for _ in range(2):
        deep = layers.Dropout(0.1)(layers.ReLU()(layers.BatchNormalization()(layers.Dense(32)(deep))))
    answer = layers.Dense(7, activation="softmax")(layers.Concatenate()([*wide, deep]))
    y = (x["soil"] + (x["numbers"][:, 0] > 0)) % 7
    return compiled(keras.Model(inputs, answer), "adam", SPARSE), x, y, 128


def autoencoder() -> Example:
    hidden = (layers.Dense(width, activation="relu") for width in (128, 64, 32, 64, 128))
    model = stack((784,), *hidden, layers.Dense(784, activation="sigmoid"))
    model.compile("adam", "binary_crossentropy")
    x = digits(60_000)[0].reshape(-1, 784)
    return model, x, x, 128


def _pooled(*widths: int, **options: Any) -> list[keras.Layer]:
    return [each for n in widths for each in (layers.Conv2D(n, 3, activation="relu", **options), layers.MaxPooling2D())]


def cnn() -> Example:
    top = layers.Flatten(), layers.Dropout(0.5), layers.Dense(10, activation="softmax")
    return compiled(stack((28, 28, 1), *_pooled(32, 64), *top), "adam", SPARSE), *digits(30_000), 128


def augmented_cnn() -> Example:
    varied = layers.RandomFlip("horizontal"), layers.RandomRotation(0.1), layers.RandomZoom(0.1)
    top = layers.Flatten(), layers.Dense(128, activation="relu"), layers.Dense(10, activation="softmax")
    model = stack((28, 28, 1), *varied, *_pooled(16, 32, 64, padding="same"), *top)
    return compiled(model, "adam", SPARSE), *digits(20_000), 32


def text_cnn() -> Example:
    convolutions = (layers.Conv1D(128, 7, strides=3, activation="relu") for _ in range(2))
    top = layers.GlobalMaxPooling1D(), layers.Dense(128, activation="relu"), layers.Dense(1, activation="sigmoid")
    model = stack((200,), layers.Embedding(20_000, 128), layers.Dropout(0.5), *convolutions, *top, dtype="int32")
    return compiled(model, "adam", "binary_crossentropy"), *reviews(5000, 200, 20_000), 32


def lstm() -> Example:
    stacked = layers.Embedding(20_000, 64), layers.Bidirectional(layers.LSTM(64)), layers.Dense(1, activation="sigmoid")
    return (
        compiled(stack((80,), *stacked, dtype="int32"), "adam", "binary_crossentropy"),
        *reviews(5000, 80, 20_000),
        32,
    )


def frozen_backbone() -> Example:
    base = keras.applications.MobileNetV2((96, 96, 3), include_top=False, weights=None)
    base.trainable = False
    x = layers.GlobalAveragePooling2D()(base(inputs := keras.Input((96, 96, 3)), training=False))
    model = keras.Model(inputs, layers.Dense(10, activation="softmax")(layers.Dropout(0.2)(x)))
    x, y = digits(2000)
    return compiled(model, "adam", SPARSE), keras.ops.image.resize(x, (96, 96)).numpy().repeat(3, -1), y, 32


if __name__ == "__main__":
    fit, options = keras.Model.fit, {}
    if sys.argv[3] == "zoo":
        import zoo

        fit, options = lambda *given, **named: zoo.fit(*given, **named), {"precision": (*sys.argv, "float32")[4]}
    keras.utils.set_random_seed(0)
    model, x, y, batch_size = globals()[sys.argv[2]]()
    began = time.perf_counter()  # The engine's modules load within the call, so they count.
    history = fit(model, x, y, batch_size, epochs=5, validation_split=0.1, verbose=0, **options).history
    print(json.dumps([time.perf_counter() - began, history["val_loss"][-1]]))
