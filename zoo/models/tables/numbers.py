"""How a table's numbers enter the network: each as itself, and as ramps between its quantiles.

The ramps let one layer follow steps and bends (Gorishniy et al., 2022, arXiv 2203.05556). Both forms level off outside
the training range, so that no single cell can throw an answer far.
"""

from itertools import pairwise

import numpy as np

from zoo._utils.libraries import keras
from zoo.data.spec import rescaled
from zoo.surgery.layer_names import FIXED, Tensor

LEVELS_OFF_AT = 4.0
_MOST_RAMPS, _RAMP_SIZE = 384, 0.5
_PLAIN, _WITH_RAMPS = "input_size", "block1_numbers"


def fixed_dense(x: Tensor, kernel: np.ndarray, bias: np.ndarray, name: str) -> Tensor:
    layer = keras.layers.Dense(len(bias), kernel_initializer="zeros", trainable=False, name=name)
    x = layer(x)
    layer.set_weights([kernel, bias])
    return x


def _centres_and_spreads(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the middle 98% of each column, or from all of it where that is one value. A flag keeps its size."""
    least, low, high, largest = np.quantile(sample, [0, 0.01, 0.99, 1], axis=0, method="nearest")
    usual = np.clip(sample, low, high)
    spreads = np.where(high > low, usual.std(axis=0), largest - least)
    is_flag = ((sample == least) | (sample == largest)).all(axis=0)
    spreads = np.where(is_flag, largest - least, spreads)
    return usual.mean(axis=0), np.where(spreads > 0, spreads, 1)


def _ramps(sample: np.ndarray, count: int) -> list[tuple[int, float, float]]:
    """Each one's column, start and end."""
    numbers = [place for place, column in enumerate(sample.T) if len(np.unique(column)) > 2]
    count = min(count, _MOST_RAMPS // max(len(numbers), 1))
    found = []
    for place in numbers if count > 1 else ():
        values, sizes = np.unique(sample[:, place], return_counts=True)
        if len(values) > count + 1:  # By the roots of the sizes, so that a column of mostly zeros keeps its ramps.
            shares = np.cumsum(np.sqrt(sizes)) / np.sqrt(sizes).sum()
            values = np.unique(values[np.searchsorted(shares, np.linspace(0.001, 0.999, count + 1))])
        found += [(place, start, end) for start, end in pairwise(values)]
    return found


def embedded(inputs: Tensor, sample: np.ndarray, ramps: int) -> Tensor:
    layers, sample = keras.layers, sample.astype(np.float64)
    centres, spreads = _centres_and_spreads(sample)
    scale = 1 / (spreads * LEVELS_OFF_AT)
    shrunk = rescaled(inputs, tuple(scale.tolist()), tuple((-centres * scale).tolist()), "input_scale")
    plain = layers.Rescaling(LEVELS_OFF_AT, name=_PLAIN)(layers.Activation("tanh", name="input_bound")(shrunk))
    if not (found := _ramps((sample - centres) * scale, ramps)):
        return plain
    places, starts, ends = map(np.array, zip(*found, strict=True))
    kernel = (np.arange(sample.shape[1])[:, None] == places) / (ends - starts)
    x = fixed_dense(shrunk, kernel, -starts / (ends - starts), f"block1{FIXED}ramps")
    x = layers.ReLU(max_value=1.0, name="block1_ramps")(x)
    means = np.clip((((sample - centres) * scale)[:, places] - starts) / (ends - starts), 0, 1).mean(axis=0)
    x = rescaled(x, _RAMP_SIZE, tuple((-means * _RAMP_SIZE).tolist()), "block1_ramps_centred")
    return layers.Concatenate(name=_WITH_RAMPS)([plain, x])


def embedded_of(model: keras.Model) -> Tensor:
    """What `embedded` gave in this model: a value for each input, and then the ramps."""
    return [layer.output for layer in model.layers if layer.name in (_PLAIN, _WITH_RAMPS)][-1]
