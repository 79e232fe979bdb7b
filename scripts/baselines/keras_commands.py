"""The plain Keras way to what each of the zoo's commands does with a run.

python keras_commands.py COMMAND RUN PHOTOS
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

command, run, folder = sys.argv[1:]
model = keras.saving.load_model(f"{run}/model.keras")


def photos() -> tf.data.Dataset:
    return keras.utils.image_dataset_from_directory(folder, image_size=model.input_shape[1:3], shuffle=False)


def predict() -> None:
    print(model.predict(photos()).argmax(1))


def evaluate() -> None:
    model.compile("sgd", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.evaluate(photos())


def embed() -> None:
    np.save("plain.npy", keras.Model(model.input, model.get_layer("features").output).predict(photos()))


def explain() -> None:
    """Grad-CAM of the first class's photos, as one picture."""
    last = [layer for layer in model.layers if len(layer.output.shape) == 4][-1]
    x, _ = next(iter(photos().unbatch().batch(len(list(min(Path(folder).iterdir()).iterdir())))))
    with tf.GradientTape() as tape:
        maps, chances = keras.Model(model.input, [last.output, model.output])(x)
        best = tf.reduce_max(chances, 1)
    weights = tf.reduce_mean(tape.gradient(best, maps), (1, 2), keepdims=True)
    heat = tf.image.resize(tf.nn.relu(tf.reduce_sum(maps * weights, 3, keepdims=True)), x.shape[1:3])
    keras.utils.save_img("plain.png", np.concatenate(x * heat))


def export() -> None:
    model(keras.ops.ones((1, *model.input_shape[1:])))
    model.export("plain.onnx", "onnx")


def save_all() -> None:
    model.save("plain.keras")
    model.save("plain.h5")
    model.export("plain_saved_model")
    export()


{"show": model.summary, "import": save_all}.get(command, globals().get(command))()
