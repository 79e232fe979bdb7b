"""Prediction intervals, by conformal prediction on errors that are scaled by each row's difficulty (Lei et al., 2018).

Difficulty is a ridge regression of the log of the held-out errors, on the prediction and on the model's embedding. Each
error is scaled by a fit that left it out, so the same examples can serve both steps.
"""

from dataclasses import dataclass

import numpy as np

from zoo.engine.ridge import fit_ridge

MOST_EXAMPLES = 4000
_STRENGTHS = (0.0, 0.25, 0.5, 0.75, 1.0)
_MOST_EMBEDDING_VALUES = 512


def _described(outputs: np.ndarray, embeddings: np.ndarray | None, knots: np.ndarray) -> np.ndarray:
    """Ramps over the predictions' range, and the embedding."""
    ramps = np.clip((outputs[:, None] - knots[:-1]) / np.maximum(np.diff(knots, axis=0), 1e-30), 0, 1)
    parts = [ramps.reshape(len(outputs), -1)]
    if embeddings is not None:
        parts.append(embeddings[:, :: -(-embeddings.shape[1] // _MOST_EMBEDDING_VALUES)])
    return np.hstack(parts, dtype=np.float32)


@dataclass(frozen=True)
class Errors:
    by_embedding: bool
    knots: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray
    bounds: np.ndarray
    """The least and the largest log of a difficulty."""
    scaled: np.ndarray
    """The held-out errors over their difficulties, in order."""

    def interval(
        self, outputs: np.ndarray, embeddings: np.ndarray | None, level: float
    ) -> tuple[np.ndarray, np.ndarray]:
        described = _described(outputs, embeddings if self.by_embedding else None, self.knots)
        rank = min(int(np.ceil(level * (len(self.scaled) + 1))), len(self.scaled))
        reach = self.scaled[rank - 1] * np.exp(np.clip(described @ self.kernel + self.bias, *self.bounds))
        return (outputs - reach).astype(np.float32), (outputs + reach).astype(np.float32)


def measured_errors(y: np.ndarray, outputs: np.ndarray, embeddings: np.ndarray | None) -> Errors:
    errors, knots = np.abs(y - outputs).astype(np.float64), np.quantile(outputs, np.linspace(0, 1, 9), axis=0)
    described, ramps = _described(outputs, embeddings, knots), outputs.shape[1] * (len(knots) - 1)
    # The ramps and the embedding get the same say.
    parts = [part for part in np.split(described, [ramps], axis=1) if part.size]
    scale = np.concatenate([np.full(part.shape[1], (part.var(axis=0).sum() + 1e-12) ** -0.5) for part in parts])
    ridge = fit_ridge((described * scale).astype(np.float32), np.log(errors + 0.2 * np.median(errors, axis=0) + 1e-30))

    def mean_width(strength: float) -> np.ndarray:
        difficulty = np.exp(strength * ridge.left_out)
        return np.quantile(errors / difficulty, 0.9, axis=0) * difficulty.mean(axis=0)

    strength = np.array(_STRENGTHS)[np.argmin([mean_width(each) for each in _STRENGTHS], axis=0)]
    logs = strength * ridge.left_out
    return Errors(
        by_embedding=embeddings is not None,
        knots=knots,
        kernel=strength * scale[:, None] * ridge.kernel,
        bias=strength * ridge.bias,
        bounds=np.array([logs.min(axis=0), logs.max(axis=0)]),
        scaled=np.sort(errors / np.exp(logs), axis=0),
    )
