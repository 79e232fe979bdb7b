"""The four models of the throughput table in plain Keras, each with its batch size."""

import keras
from keras import layers


def compiled(name: str, **options: object) -> tuple[keras.Model, int]:
    def dense(*widths: int) -> list[layers.Layer]:
        return [layers.Flatten(), *(layers.Dense(width, activation="relu") for width in widths)]

    def pooled(filters: int, kernel: int, pool: int, padding: str = "valid") -> list[layers.Layer]:
        return [layers.Conv2D(filters, kernel, padding=padding, activation="relu"), layers.MaxPooling2D(pool)]

    stack, batch_size = {
        "mlp": (dense(64), 32),
        "deep_mlp": (dense(300, 300, 300, 100, 50), 200),
        "small_cnn": ([*pooled(4, 5, 3, "same"), *dense()], 32),
        "convnet": ([*pooled(32, 3, 2), *pooled(64, 3, 2), *dense(), layers.Dropout(0.5)], 128),
    }[name]
    model = keras.Sequential([keras.Input((28, 28, 1)), *stack, layers.Dense(10, activation="softmax")])
    optimizer = "adam" if name == "convnet" else keras.optimizers.SGD(0.01, 0.9, nesterov=True)
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"], **options)
    return model, batch_size
