"""A small first convolution and its max-pooling as one matrix product, which XLA runs well on a CPU.

Each pooling window needs one patch of the image. The kernel is laid into that patch once for each place in the
window, so a product gives all of the window's values side by side.
"""

import itertools
from typing import Any

import numpy as np

from zoo._utils.libraries import keras
from zoo.engine.backends.chosen import backend
from zoo.surgery.graph import Graph, Step

layers, ops = keras.layers, keras.ops
_MOST_WEIGHTS = 256


def suits(graph: Graph, conv: Step) -> bool:
    """Only with no weights before it, so that no gradient has to flow back into the patches."""
    layer, pool = conv.layer, graph.only_reader(conv)
    return (
        pool is not None
        and type(pool.layer) is layers.MaxPooling2D
        and (pool.layer.padding, tuple(pool.layer.strides)) == ("valid", tuple(pool.layer.pool_size))
        and (*layer.strides, *layer.dilation_rate) == (1, 1, 1, 1)
        and layer.activation in (keras.activations.linear, keras.activations.relu)
        and np.prod(layer.kernel.shape) <= _MOST_WEIGHTS
        and None not in conv.input_shape
        and not any(step.weights for step in graph.up_to(conv.inputs[0]).steps)
    )


def convolve_and_pool(x: Any, kernel: Any, padding: str, pool: Step) -> Any:
    window, (rows, columns, filters) = pool.layer.pool_size, pool.output_shape
    if padding == "same":
        x = ops.pad(x, [(0, 0), *(((side - 1) // 2, side // 2) for side in kernel.shape[:2]), (0, 0)])
    patch = (kernel.shape[0] + window[0] - 1, kernel.shape[1] + window[1] - 1, x.shape[3])
    places = np.arange(np.prod(x.shape[1:]), dtype=np.int32).reshape(x.shape[1:])
    patches = np.lib.stride_tricks.sliding_window_view(places, patch)[:: window[0], :: window[1]][:rows, :columns]
    gathered = backend.gather(ops.reshape(x, (-1, places.size)), patches.ravel(), axis=1)
    shifted = [
        ops.pad(kernel, [(row, window[0] - 1 - row), (column, window[1] - 1 - column), (0, 0), (0, 0)])
        for row, column in itertools.product(*map(range, window))
    ]
    size = int(np.prod(patch))
    values = ops.matmul(ops.reshape(gathered, (-1, size)), ops.reshape(ops.concatenate(shifted, axis=3), (size, -1)))
    return ops.max(ops.reshape(values, (-1, rows, columns, len(shifted), filters)), axis=3)
