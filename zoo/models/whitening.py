"""Playing down the directions in which pictures of one class differ, such as pose and light.

What is left tells classes apart better, also those that training never saw. This is within-class covariance
normalization (Hatch et al., 2006), kept to the strongest directions so that it is two small layers.
"""

from collections.abc import Callable

import numpy as np

from zoo._utils.libraries import keras
from zoo.surgery.layer_names import WHITENING, Tensor

DIRECTIONS = 128
_FLOOR = 0.002
"""A direction with this share of the variance within classes is halved in power."""
_MOST_EXAMPLES = 3000


def whitening(width: int) -> Callable[[Tensor], Tensor]:
    """Layers that both towers share. Until they are set or trained, they change nothing."""
    find = keras.layers.Dense(DIRECTIONS, use_bias=False, name=WHITENING)
    spell_out = keras.layers.Dense(width, use_bias=False, kernel_initializer="zeros", name=f"{WHITENING}_spelled")
    take_away = keras.layers.Subtract(name=f"{WHITENING}_removed")
    return lambda x: take_away([x, spell_out(find(x))])


def set_whitening(model: keras.Model, features: np.ndarray, y: np.ndarray) -> None:
    within = features.copy()
    for label in np.unique(y):
        within[y == label] -= within[y == label].mean(axis=0)
    _, sizes, directions = np.linalg.svd(within[:: -(-len(y) // _MOST_EXAMPLES)], full_matrices=False)
    shares = sizes[:DIRECTIONS] ** 2 / max(np.sum(sizes**2), 1e-12)
    directions = np.pad(directions[:DIRECTIONS], [(0, DIRECTIONS - len(shares)), (0, 0)])
    taken = np.pad(1 - (1 + shares / _FLOOR) ** -0.5, (0, DIRECTIONS - len(shares)))
    model.get_layer(WHITENING).set_weights([directions.T])
    model.get_layer(f"{WHITENING}_spelled").set_weights([taken[:, None] * directions])
