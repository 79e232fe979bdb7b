"""What a recipe's step minimizes: its task's objective on augmented inputs, and the weight penalties."""

from dataclasses import dataclass
from typing import Any

from zoo._utils.libraries import keras
from zoo.engine.augment import Augmenter
from zoo.engine.backends.chosen import backend
from zoo.engine.backends.protocol import Batch, Data, Variables
from zoo.engine.forward import Forward
from zoo.engine.objective import Objective
from zoo.engine.passed import Passed
from zoo.surgery.layer_names import Tensor


def _repeated(values: Tensor, times: int) -> Tensor:
    if values is None or times == 1:
        return values
    return keras.ops.reshape(keras.ops.stack([values] * times, axis=1), (-1, *values.shape[1:]))


@dataclass(frozen=True, kw_only=True)
class RecipeLoss:
    forward: Forward
    objective: Objective
    penalized: Variables
    augmenter: Augmenter | None = None

    @property
    def variables(self) -> Variables:
        return [*self.forward.variables, self.objective.units]

    @property
    def is_mean(self) -> bool:
        loss = self.objective.loss
        return not self.objective.is_users_own and loss.reduction == "sum_over_batch_size"

    def inputs(self, data: Data, batch: Batch) -> list[Tensor]:
        return [self._input(data[0], batch, number) for number in range(batch["rows"].shape[1])]

    def _input(self, x: Tensor, batch: Batch, number: int) -> Tensor:
        values = backend.gather(x, batch["rows"][:, number])
        if not self.augmenter:
            return keras.ops.cast(values, "float32")
        drawn = {key[2:]: value for key, value in batch.items() if key.startswith(f"{number}_")}
        return self.augmenter.apply(values, drawn)

    def penalties(self) -> list[Tensor]:
        return [variable.regularizer(variable) for variable in self.penalized]

    def __call__(self, data: Data, batch: Batch, passed: Passed, training: bool) -> tuple[Tensor, Any]:
        output, logits, added, members = passed
        y, weights = (_repeated(batch.get(key), members) for key in ("y", "weights"))
        loss = self.objective(y, output, logits, weights)
        if members > 1:
            output = keras.ops.mean(keras.ops.reshape(output, (-1, members, output.shape[-1])), axis=1)
        return sum(added + self.penalties(), loss), (loss, output)

    def results(self, data: Data, batch: Batch, found: Any) -> tuple[Tensor, Tensor]:
        return found
