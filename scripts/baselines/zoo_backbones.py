"""The zoo's side of `torch_backbones.py`, and stock `fit`'s. Batch norm trains, as it does there.

    python zoo_backbones.py BATCH_SIZE bfloat16|float32 zoo|stock NAME...
"""

import json
import sys
import time

import keras
import numpy as np

import zoo


def seconds(name: str, batch_size: int, precision: str, way: str, steps: int = 1) -> tuple[float, float]:
    """To the end of the first epoch, and for a step in the quickest later one."""
    model = zoo.build(name, (224, 224, 3), 10, weights="random")
    model.compile(keras.optimizers.AdamW(1e-4), "sparse_categorical_crossentropy")
    rng, ends = np.random.default_rng(0), [time.perf_counter()]
    x, y = rng.integers(0, 256, (steps * batch_size, 224, 224, 3), "uint8"), rng.integers(0, 10, steps * batch_size)
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    fit, options = (zoo.fit, {"precision": precision}) if way == "zoo" else (keras.Model.fit, {})
    fit(model, x, y, batch_size, epochs=5, callbacks=[clock], verbose=0, **options)
    first, *later = np.diff(ends)
    return first, min(later) / steps


if __name__ == "__main__":
    batch_size, precision, way, *names = sys.argv[1:]
    print(json.dumps({name: seconds(name, int(batch_size), precision, way) for name in names}))
