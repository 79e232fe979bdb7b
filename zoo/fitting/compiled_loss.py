"""What a user's model was compiled to minimize and to measure. Keras's own code computes both, inside the loop."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from zoo._utils.libraries import keras
from zoo.engine.backends.chosen import backend
from zoo.engine.backends.protocol import Batch, Data, Variables
from zoo.engine.forward import Forward, GraphForward, ModelForward
from zoo.engine.passed import Passed
from zoo.engine.passes import forward_of
from zoo.surgery.graph import each_once, functional_of
from zoo.surgery.layer_names import Tensor


def graph_inputs(model: keras.Model, x: Any) -> list[Tensor]:
    """As a Functional model takes them: in its order, and with its types and ranks."""
    return functional_of(model)._standardize_inputs(x)


def fits_graph(model: keras.Model, x: Any) -> bool:
    """Whether a batch has the shapes that the model declares. If not, Keras itself should accept or refuse it."""
    with suppress(ValueError):
        pairs = zip(graph_inputs(model, x), model.inputs, strict=True)
        sides = (pair for given, declared in pairs for pair in zip(given.shape[1:], declared.shape[1:], strict=True))
        return all(declared in (None, given) for given, declared in sides)
    return False


def forward_for(model: keras.Model, sample: Any, half: bool) -> Forward:
    x = keras.utils.unpack_x_y_sample_weight(sample)[0]
    return (
        forward_of(model, half, literal=True) if functional_of(model) and fits_graph(model, x) else ModelForward(model)
    )


@dataclass(frozen=True, kw_only=True)
class CompiledLoss:
    model: keras.Model
    runs: keras.Model
    """The model itself, or what is left of it after a frozen base."""
    forward: Forward
    sample: Any
    """A batch, for its layout and types."""
    is_mean: bool = False

    @property
    def variables(self) -> Variables:
        return each_once([*self.forward.variables, *self.model.variables, *self.model.metrics_variables])

    def _examples(self, data: Data, batch: Batch) -> tuple[Any, Any, Any]:
        """x, y and the weights."""
        pairs = zip(data, keras.tree.flatten(self.sample), strict=True)
        arrays = [keras.ops.cast(backend.gather(array, batch["rows"]), like.dtype.name) for array, like in pairs]
        return keras.utils.unpack_x_y_sample_weight(keras.tree.pack_sequence_as(self.sample, arrays))

    def inputs(self, data: Data, batch: Batch) -> list[Tensor]:
        x = self._examples(data, batch)[0]
        return graph_inputs(self.runs, x) if isinstance(self.forward, GraphForward) else [x]

    def _predictions(self, passed: Passed) -> Any:
        """In the model's own nest, of which a graph knows nothing."""
        if isinstance(self.forward, ModelForward) and self.runs is self.model:
            return passed.output
        nest = keras.tree.pack_sequence_as(functional_of(self.model)._outputs_struct, keras.tree.flatten(passed.output))
        return nest[0] if isinstance(nest, list | tuple) and len(nest) == 1 else nest

    def __call__(self, data: Data, batch: Batch, passed: Passed, training: bool) -> tuple[Tensor, Any]:
        model, (x, y, weights) = self.model, self._examples(data, batch)
        model._clear_losses()  # They may be those of one part of the batch.
        keras.Layer.add_loss(model, passed.added_losses)
        loss = model._compute_loss(x, y, self._predictions(passed), weights, training=training)
        model._clear_losses()
        return loss, (loss, passed.output, passed.rows())

    def results(self, data: Data, batch: Batch, found: Any) -> tuple[Tensor, Tensor]:
        """The metrics keep their own sums, so no output has to leave the loop."""
        (loss, output, rows), (x, y, weights) = found, self._examples(data, batch)
        passed = Passed(output, None, []).with_rows(rows, [])  # On JAX, what is pinned on a tensor does not come along.
        self.model._loss_tracker.update_state(loss, sample_weight=keras.ops.shape(batch["rows"])[0])
        self.model.compute_metrics(x, y, self._predictions(passed), sample_weight=weights)
        return loss, keras.ops.zeros(())
