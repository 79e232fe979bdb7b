"""The other side of `torch_backbones.py`: `zoo.fit`, or stock `fit`. Batch norm trains, as it does there.

    python keras_backbones.py BATCH_SIZE auto|float32 zoo|stock STEPS_AN_EPOCH NAME...

For each network it prints the seconds of the first epoch, those of a step in the quickest later one, and the
floating-point operations of a step's products. A NAME with no tag is a builder, with random weights.
"""

import json
import math
import sys
import time

import keras
import numpy as np

import zoo
from zoo.surgery.graph import graph_of


def network(name: str) -> keras.Model:
    if "." not in name:
        return zoo.build(name, (224, 224, 3), 10, weights="random")
    model = zoo.replace_head(zoo.load(f"timm/{name}"), 10)
    for layer in model.layers:
        layer.trainable = True
    return model


def operations(model: keras.Model) -> int:
    """For one picture. The backward pass is twice the forward one."""
    products = 0
    for step in graph_of(model).steps:
        places = math.prod(step.output_shape[:-1])
        products += places * sum(math.prod(each.shape) for each in step.weights if each.name == "kernel")
        if isinstance(step.layer, keras.layers.MultiHeadAttention):
            products += 2 * places**2 * step.output_shape[-1]
    return 6 * products


def measure(name: str, batch_size: int, precision: str, way: str, steps: int) -> tuple[float, float, int]:
    model, fit, options = network(name), zoo.fit, {"precision": precision}
    if way == "stock":
        fit, options = keras.Model.fit, {}
        for layer in model.layers[1:-2] if precision == "auto" else ():
            layer.dtype_policy = "mixed_bfloat16"
    model.compile(keras.optimizers.AdamW(1e-4), "sparse_categorical_crossentropy")
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 256, (steps * batch_size, 224, 224, 3), "uint8"), rng.integers(0, 10, steps * batch_size)
    ends = [time.perf_counter()]
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    fit(model, x, y, batch_size, epochs=5, callbacks=[clock], verbose=0, **options)
    first, *later = np.diff(ends)
    return first, min(later) / steps, batch_size * operations(model)


if __name__ == "__main__":
    zoo.join_workers()
    batch_size, precision, way, steps, *names = sys.argv[1:]
    print(json.dumps({name: measure(name, int(batch_size), precision, way, int(steps)) for name in names}))
