"""A metric that the user has registered, on arrays."""

import numpy as np

from zoo.config import registry
from zoo.engine.by_name import takes_targets


def own_metric(name: str, y_true: np.ndarray, y_pred: np.ndarray) -> float:
    """A function may give a number for each example, of which this is the mean."""
    metric = registry.metrics[name].function
    if not takes_targets(metric):
        metric = metric()
    return float(np.mean(metric(y_true.astype(np.float32), y_pred)))
