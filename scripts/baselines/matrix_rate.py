"""The cores' floating-point operations a second on a large matrix product, in float32 and in bfloat16."""

import json
import time

import tensorflow as tf


def rate(dtype: str) -> float:
    square, seconds = tf.cast(tf.random.normal((2048, 2048)), dtype), []
    for _ in range(5):
        began = time.perf_counter()
        square @ square
        seconds.append(time.perf_counter() - began)
    return 2 * 2048**3 / min(seconds)


print(json.dumps({dtype: rate(dtype) for dtype in ("float32", "bfloat16")}))
