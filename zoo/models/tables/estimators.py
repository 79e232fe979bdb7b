"""scikit-learn's estimators, one for each column of targets, as one model."""

from typing import Any

import numpy as np

from zoo.data.examples import Examples

type Split = tuple[Examples, Examples]
"""Examples to fit, and others that are held out."""


def target_columns(examples: Examples) -> np.ndarray:
    return examples.y.reshape(len(examples), -1).T


def values_of(estimators: list[Any], x: np.ndarray, width: int) -> np.ndarray:
    """The logits, or the numbers. Of two classes under a softmax, the first has the logit 0."""
    found = np.column_stack([getattr(each, "decision_function", each.predict)(x) for each in estimators])
    return np.pad(found, [(0, 0), (width - found.shape[1], 0)])
