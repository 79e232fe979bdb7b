"""Images a second in stock `fit`, in its quickest epoch, for each `steps_per_execution` among the arguments."""

import json
import sys
import time

import keras
import numpy as np
from keras_models import compiled
from mnist_files import read

x, y = read("train")


def rate(name: str, steps_per_execution: int) -> float:
    model, batch_size = compiled(name, steps_per_execution=steps_per_execution)
    count, ends = 128 * batch_size * (1 if batch_size > 32 else 6), []
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    model.fit(
        x[:count], y[:count], batch_size, epochs=6 if steps_per_execution == 1 else 2, callbacks=[clock], verbose=0
    )
    return count / float(np.diff(ends).min())


names = ("mlp", "deep_mlp", "small_cnn", "convnet")
print(json.dumps({name: [rate(name, int(steps)) for steps in sys.argv[2:]] for name in names}))
