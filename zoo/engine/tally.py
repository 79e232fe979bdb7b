"""What the engine remembers of the steps that it has run."""

from dataclasses import dataclass, field

import numpy as np

from zoo.engine.batches import Chunk

_MOST_OUTPUT_VALUES = 2**20
_CURVE_POINTS = 400


@dataclass
class Tally:
    """Plain data, so that a checkpoint can hold it. None of it depends on how the steps were chunked."""

    history: list[dict[str, float]] = field(default_factory=list)
    curve: list[list[float]] = field(default_factory=list)
    """Points of step, mean loss since the last point, and rate: finer than one an epoch."""
    losses: list[np.ndarray] = field(default_factory=list)
    sizes: list[np.ndarray] = field(default_factory=list)
    rates: list[np.ndarray] = field(default_factory=list)
    y: list[np.ndarray] = field(default_factory=list)
    outputs: list[np.ndarray] = field(default_factory=list)

    def add(self, chunk: Chunk, losses: np.ndarray, outputs: np.ndarray, rates: np.ndarray) -> None:
        self.losses.append(losses)
        self.sizes.append(np.full(chunk.steps, chunk.batch_size))
        self.rates.append(rates)
        self.y.append(chunk.per_step["y"].reshape(-1, *chunk.per_step["y"].shape[2:]))
        self.outputs.append(outputs.reshape(-1, outputs.shape[-1]))
        if sum(each.size for each in self.outputs) > 2 * _MOST_OUTPUT_VALUES:
            self.y[:], self.outputs[:] = ([each] for each in self.recent())

    def recent(self) -> tuple[np.ndarray, np.ndarray]:
        """This epoch's labels and outputs; of a very long epoch, the latest million values."""
        most = max(1, _MOST_OUTPUT_VALUES // self.outputs[0].shape[1])
        return np.concatenate(self.y)[-most:], np.concatenate(self.outputs)[-most:]

    def mean_loss(self) -> float:
        return float(np.average(np.concatenate(self.losses), weights=np.concatenate(self.sizes)))

    def close_epoch(self, row: dict[str, float], step: int, total_steps: int) -> None:
        self.history.append(row)
        losses, sizes, rates = map(np.concatenate, (self.losses, self.sizes, self.rates))
        stride = max(1, total_steps // _CURVE_POINTS)
        for start in range(0, len(losses), stride):
            stop = min(start + stride, len(losses))
            loss = np.average(losses[start:stop], weights=sizes[start:stop])
            self.curve.append([step - len(losses) + stop, float(loss), float(rates[stop - 1])])
        for collected in (self.losses, self.sizes, self.rates, self.y, self.outputs):
            collected.clear()
