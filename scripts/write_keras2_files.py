"""Write small models as Keras 2 saves them, with its outputs, for the tests. Run it where tf_keras is installed.

python scripts/write_keras2_files.py tests/formats/keras2
"""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras as keras
from tf_keras import layers

SHAPE = (8, 8, 3)


def base(frozen_layers=0, shape=(None, None, 3)):
    inputs = keras.Input(shape)
    x = layers.ReLU(6.0)(layers.BatchNormalization()(layers.Conv2D(3, 3, padding="same", name="stem/conv")(inputs)))
    x = layers.BatchNormalization()(layers.DepthwiseConv2D(3)(layers.Add()([x, inputs])))
    model = keras.Model(inputs, layers.SeparableConv2D(4, 3, kernel_regularizer="l2")(x))
    for layer in model.layers[:frozen_layers]:
        layer.trainable = False
    return model


def teachable_machine():
    first = keras.Sequential([keras.Input(SHAPE), base(shape=SHAPE), layers.GlobalAveragePooling2D()])
    return keras.Sequential(
        [first, keras.Sequential([layers.Dense(5, "relu", input_shape=(4,)), layers.Dense(3, "softmax", False)])]
    )


def transfer_tutorial():
    """Augmentation, `preprocess_input`, a partly frozen base, and logits."""
    inputs = keras.Input(SHAPE)
    x = keras.Sequential([layers.RandomFlip(), layers.RandomRotation(0.1)])(inputs)
    x = base(frozen_layers=3)(keras.applications.mobilenet_v2.preprocess_input(x * 255), training=False)
    return keras.Model(inputs, layers.Dense(3)(layers.Dropout(0.2)(layers.GlobalAveragePooling2D()(x))))


def arithmetic():
    inputs, shared, frozen = keras.Input(SHAPE), layers.Conv2D(3, 1, activation="hard_sigmoid"), base()
    frozen.trainable = False
    x = layers.Normalization(mean=[1, 2, 3], variance=[4, 5, 6])(
        keras.applications.resnet.preprocess_input(inputs * 255) / 50
    )
    x = layers.LeakyReLU(0.2)(1 - shared(shared(x)) * tf.nn.relu(x + 3.0))
    return keras.Model(
        inputs, layers.Dense(3, "softmax")(layers.Flatten()(layers.Concatenate()([frozen(x), frozen(inputs)])))
    )


def sequences():
    inputs = keras.Input(SHAPE)
    x = layers.LayerNormalization()(layers.Reshape((8, 24))(inputs))
    x = layers.Bidirectional(layers.LSTM(2))(layers.MultiHeadAttention(2, 2)(x, x))
    return keras.Model(inputs, layers.Dense(3, "softmax")(x))


def built_by_fit():
    model = keras.Sequential([layers.Conv2D(2, 3), layers.MaxPooling2D(), layers.Flatten(), layers.Dense(3, "softmax")])
    model.build((None, *SHAPE))
    return model


folder, rng = Path(sys.argv[1]), np.random.default_rng(0)
folder.mkdir(parents=True, exist_ok=True)
expected = {"x": rng.random((4, *SHAPE), np.float32)}
for make in (teachable_machine, transfer_tutorial, arithmetic, sequences, built_by_fit):
    model = make()
    for weight in model.weights:
        weight.assign(
            rng.uniform(0.5, 1.5, weight.shape) if "variance" in weight.name else rng.normal(0, 0.4, weight.shape)
        )
    for suffix in (".h5", ".keras")[: 1 if make is arithmetic else 2]:  # Keras 2 cannot put its slice in an archive.
        model.save(folder / f"{make.__name__}{suffix}")
    expected[make.__name__] = model(expected["x"], training=False).numpy()
np.savez(folder / "expected.npz", **expected)
