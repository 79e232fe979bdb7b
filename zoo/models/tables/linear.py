"""A linear model of a table, which on few rows is often as good as any other."""

import warnings
from dataclasses import dataclass

import numpy as np

from zoo.data.examples import Examples
from zoo.models.tables.estimators import target_columns


@dataclass(frozen=True)
class Linear:
    kernel: np.ndarray
    bias: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The logits, or the numbers. Inputs beyond those that it was fitted to are passed over."""
        return x[:, : len(self.kernel)] @ self.kernel + self.bias


def fit_linear(x: np.ndarray, examples: Examples, width: int, has_classes: bool, penalty: float = 1.0) -> Linear:
    """`x` stands for the examples' own inputs. Of two classes under a softmax, the first has the logit 0."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression, Ridge

    kernels, biases = [], []
    for y in target_columns(examples):
        estimator = LogisticRegression(alpha=penalty, tol=1e-3) if has_classes else Ridge(penalty, solver="lsqr")
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            estimator.fit(x, y, examples.weights)
        kernels.append(estimator.coef_)
        biases.append(estimator.intercept_)
    kernel, bias = np.vstack(kernels).T, np.hstack(biases)
    return Linear(np.pad(kernel, [(0, 0), (width - len(bias), 0)]), np.pad(bias, (width - len(bias), 0)))


def mean_of(models: list[Linear]) -> Linear:
    return Linear(np.mean([each.kernel for each in models], axis=0), np.mean([each.bias for each in models], axis=0))
