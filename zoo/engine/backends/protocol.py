"""What the engine needs of a backend. A backend is a module with these functions."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from zoo._utils.libraries import keras
from zoo.surgery.layer_names import Tensor

type Variables = list[keras.Variable]
type Data = Sequence[Tensor]
"""Arrays with a row for each example."""
type Batch = dict[str, Tensor]
"""One step's arrays. "rows" says which examples it has."""
type StepFunction = Callable[[Data, Batch], tuple[Tensor, Tensor]]
"""From the data and one step's arrays to that step's loss and outputs."""
type Loop = Callable[[Data, dict[str, np.ndarray], int, Callable[[], None] | None], list[np.ndarray]]
"""From the data, many steps' arrays and a count to the losses and outputs of that many steps. Last comes
work that it may do while it waits for the compiler."""


@dataclass(frozen=True)
class Strategy:
    """How a loop is compiled. The default is the quickest to compile, and takes batches of any size."""

    xla: bool = False
    shards: int = 1
    """The parts of a batch whose gradients are taken side by side."""
    fixed_batch: bool = False
    threads: int = 0
    """How many of its own the loop gets. With none it runs on the process's."""
    in_lockstep: bool = False
    """Its steps exchange values with other devices, so all must take them one at a time."""

    def for_other_sizes(self) -> Strategy:
        """For an epoch's last, smaller batch."""
        return self if self.in_lockstep else Strategy()


class XlaRefuses(Exception):
    """A step cannot be compiled, or would not do all that it says. Nothing has run."""


class Backend(Protocol):
    def on_cpu(self) -> bool: ...
    def gpu_has_bfloat16(self) -> bool: ...
    def gpu_names(self) -> list[str]: ...
    def repeatable(self) -> AbstractContextManager[None]: ...
    def to_device(self, x: np.ndarray) -> Tensor: ...
    def gather(self, values: Tensor, indices: Tensor, axis: int = 0) -> Tensor: ...

    def gradients(self, objective: Callable[[], Tensor], variables: Variables, state: Variables) -> Tensor: ...
    def compile_loop(self, step: StepFunction, state: Variables, strategy: Strategy) -> Loop: ...
    def compile_function(
        self, function: Callable[..., Tensor], state: Variables
    ) -> Callable[..., list[np.ndarray]]: ...

    # Fused forms of what Keras does in many operations.
    def add_bias(self, x: Tensor, bias: Tensor) -> Tensor: ...
    def batch_norm(self, layer: keras.Layer, x: Tensor) -> Tensor: ...
    def dropout(self, layer: keras.Layer, x: Tensor, alone: bool = False) -> Tensor: ...
    def as_one_kernel(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]: ...
    def convolve(self, layer: keras.Layer, x: Tensor, kernel: Tensor, training: bool) -> Tensor: ...
    def lstm(self, layer: keras.Layer, sequences: Tensor, states: list[Tensor]) -> Tensor: ...
    def fused_update(self, optimizer: keras.Optimizer) -> Callable[..., None] | None: ...
