"""The convnet of Keras's MNIST example with stock `fit`. Prints its test accuracy."""

from keras_models import compiled
from mnist_files import read

model, batch_size = compiled("convnet")
model.fit(*read("train"), batch_size=batch_size, epochs=15, validation_split=0.1, verbose=0)
model.save("baseline.keras")
print(model.evaluate(*read("t10k"), verbose=0)[1])
