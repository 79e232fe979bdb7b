"""A forest as stock layers, after Hummingbird (arXiv 2010.04804). The ONNX file has it as trees again."""

import numpy as np

from zoo._utils.libraries import keras
from zoo.models.tables.boosting import Forest
from zoo.models.tables.numbers import fixed_dense
from zoo.surgery.layer_names import TREES, Tensor

_STEEP = 1e30


def tree_layers(inputs: Tensor, forest: Forest) -> Tensor:
    layers, (trees, nodes, leaves) = keras.layers, forest.paths.shape
    picking = (np.arange(inputs.shape[1])[:, None] == forest.columns.ravel()).astype(np.float32)
    x = fixed_dense(inputs, picking, -forest.thresholds.ravel(), f"{TREES}nodes")
    goes_right = layers.ReLU(max_value=1.0, name=f"{TREES}step")(layers.Rescaling(_STEEP, name=f"{TREES}steep")(x))
    # A leaf gets 1 if every turn on the way to it was taken, and otherwise at most 0.
    finding = layers.EinsumDense(
        "bkh,khc->bkc",
        (trees, leaves),
        "relu",
        "kc",
        kernel_initializer="zeros",
        trainable=False,
        name=f"{TREES}leaves",
    )
    x = finding(layers.Reshape((trees, nodes), name=f"{TREES}rows")(goes_right))
    finding.set_weights([forest.paths, 1 - (forest.paths > 0).sum(axis=1)])
    x = layers.Flatten(name=f"{TREES}flatten")(x)
    return fixed_dense(x, forest.values.reshape(trees * leaves, -1), forest.bias, f"{TREES}values")
