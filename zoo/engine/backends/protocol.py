"""What the engine needs of a backend. A backend is a module with these functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from zoo._utils.libraries import keras
from zoo.surgery.layer_names import Tensor

Variables = list[keras.Variable]
StepFunction = Callable[[Tensor, dict[str, Tensor]], tuple[Tensor, Tensor]]
"""From the data and one step's arrays to that step's loss and outputs."""
Loop = Callable[[Tensor, dict[str, np.ndarray], int], list[np.ndarray]]
"""From the data, many steps' arrays and a count to the losses and outputs of that many steps."""


@dataclass(frozen=True)
class Strategy:
    """How a loop is compiled. The default is the quickest to compile, and takes batches of any size."""

    xla: bool = False
    shards: int = 1
    """The parts of a batch whose gradients are taken side by side."""
    fixed_batch: bool = False
    threads: int = 0
    """How many of its own the loop gets. With none it runs on the process's."""


class Backend(Protocol):
    def on_cpu(self) -> bool: ...
    def to_device(self, x: np.ndarray) -> Tensor: ...
    def gather(self, values: Tensor, indices: Tensor, axis: int = 0) -> Tensor: ...
    def total(self, gradients: Sequence[Tensor]) -> Tensor: ...
    def gradients(self, objective: Callable[[], Tensor], variables: Variables, state: Variables) -> Tensor: ...
    def compile_loop(self, step: StepFunction, state: Variables, strategy: Strategy) -> Loop: ...
    def compile_function(
        self, function: Callable[..., Tensor], state: Variables
    ) -> Callable[..., list[np.ndarray]]: ...

    # Fused forms of what Keras does in many operations.
    def add_bias(self, x: Tensor, bias: Tensor) -> Tensor: ...
    def batch_norm(self, layer: keras.Layer, x: Tensor) -> Tensor: ...
    def dropout(self, layer: keras.Layer, x: Tensor) -> Tensor: ...
    def fuse_update(self, optimizer: keras.Optimizer) -> None: ...
