"""Five epochs of a small CNN over a folder of photos, the usual way. Prints their seconds."""

import sys
import time

import keras
from keras import layers

began = time.perf_counter()
photos = keras.utils.image_dataset_from_directory(sys.argv[1], image_size=(64, 64), batch_size=32)
stack = [keras.Input((64, 64, 3)), layers.Rescaling(1 / 255)]
for filters in (8, 16):
    stack += [layers.Conv2D(filters, 3, padding="same", activation="relu"), layers.MaxPooling2D()]
model = keras.Sequential([*stack, layers.Flatten(), layers.Dense(len(photos.class_names), activation="softmax")])
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(photos, epochs=5, verbose=0)
print(time.perf_counter() - began)
model.save("folder.keras")
