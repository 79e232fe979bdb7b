"""One training step: batch, forward pass, loss, gradients, update."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from zoo._utils.libraries import keras
from zoo.engine.backends.protocol import Batch, Data, Variables
from zoo.engine.forward import Forward
from zoo.engine.parts import Parts
from zoo.engine.passed import Passed
from zoo.surgery.layer_names import Tensor


class BatchLoss(Protocol):
    """What a step minimizes: a recipe's objective, or what a user's model was compiled with."""

    @property
    def forward(self) -> Forward: ...

    @property
    def variables(self) -> Variables:
        """All that it reads or changes."""

    @property
    def is_mean(self) -> bool:
        """Whether it is known to be a mean over the examples."""

    def inputs(self, data: Data, batch: Batch) -> list[Tensor]:
        """What the forward pass takes, for a batch or a part of one."""

    def __call__(self, data: Data, batch: Batch, passed: Passed, training: bool) -> tuple[Tensor, Any]:
        """The number to minimize, and what `results` needs."""

    def results(self, data: Data, batch: Batch, found: Any) -> tuple[Tensor, Tensor]:
        """The loss to report and the outputs to keep, once the weights have been updated."""


@dataclass(frozen=True, kw_only=True)
class ScoringStep:
    """A step that trains nothing."""

    loss: BatchLoss
    parts: Parts

    @property
    def variables(self) -> Variables:
        return self.loss.variables

    def __call__(self, data: Data, batch: Batch) -> tuple[Tensor, Tensor]:
        passed = self.parts.forward(self.loss.forward, partial(self.loss.inputs, data), batch, training=False)
        return self.loss.results(data, batch, self.loss(data, batch, passed, training=False)[1])


@dataclass(frozen=True, kw_only=True)
class TrainingStep(ScoringStep):
    optimizers: list[tuple[keras.Optimizer, Variables]]
    masks: tuple[tuple[keras.Variable, keras.Variable], ...] = ()
    """Kernels, each with the variable of ones and zeros that keeps its pruned weights at zero."""

    @property
    def trained(self) -> Variables:
        return [variable for _, group in self.optimizers for variable in group]

    @property
    def own_variables(self) -> Variables:
        """Those that are no part of the model."""
        slots = [variable for optimizer, _ in self.optimizers for variable in optimizer.variables]
        return [*slots, *(mask for _, mask in self.masks)]

    @property
    def variables(self) -> Variables:
        return [*self.loss.variables, *self.own_variables]

    def __call__(self, data: Data, batch: Batch) -> tuple[Tensor, Tensor]:
        gradients, found = self._gradients(data, batch)
        if "rate" in batch:
            self.optimizers[0][0].learning_rate = batch["rate"]
        for optimizer, group in self.optimizers:
            optimizer.apply(gradients[: len(group)], group)
            gradients = gradients[len(group) :]
        self.apply_masks()
        return self.loss.results(data, batch, found)

    def _gradients(self, data: Data, batch: Batch) -> tuple[list[Tensor], Any]:
        def loss_of(part: Batch, passed: Passed) -> tuple[Tensor, Any]:
            total, found = self.loss(data, part, passed, training=True)
            return self.optimizers[0][0].scale_loss(total), found

        inputs_of = partial(self.loss.inputs, data)
        return self.parts.gradients(self.loss.forward, inputs_of, batch, loss_of, self.trained, self.loss.variables)

    def apply_masks(self) -> None:
        for kernel, mask in self.masks:
            kernel.assign(kernel * mask)
