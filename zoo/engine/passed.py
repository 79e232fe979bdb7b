"""What a forward pass gives, and how the passes over the parts of a batch become one."""

from typing import NamedTuple

from zoo._utils.libraries import import_library, keras
from zoo.surgery.layer_names import Tensor

_pins = import_library("keras.src.backend.common.tensor_attributes")
_LOGITS, _MASK = "_keras_logits", "_keras_mask"


def pinned_logits(output: Tensor) -> Tensor | None:
    """What a softmax or sigmoid was taken of. Keras's cross-entropies use it in place of the output."""
    is_bare_activation = getattr(getattr(output, "op", None), "type", None) in ("Softmax", "Sigmoid")
    return getattr(output, _LOGITS, output.op.inputs[0] if is_bare_activation else None)


def _pinned(output: Tensor, logits: Tensor | None, mask: Tensor | None) -> Tensor:
    for name, value in ((_LOGITS, logits), (_MASK, mask)):
        if value is not None:
            _pins.set_tensor_attr(output, name, value)
    return output


def in_float32(output: Tensor) -> Tensor:
    """An output that was computed in bfloat16, with its logits."""
    if keras.backend.standardize_dtype(output.dtype) != "bfloat16":
        return output
    logits = getattr(output, _LOGITS, None)
    return _pinned(keras.ops.cast(output, "float32"), logits if logits is None else in_float32(logits), None)


class Passed(NamedTuple):
    output: Tensor
    """A model with several has them in its own nest of lists and dicts."""
    logits: Tensor | None
    added_losses: list[Tensor]
    members: int = 1
    """So many rows in a row are answers to one example."""

    def rows(self) -> list[Tensor | None]:
        """All that has a row for each example: the logits, and each output with what Keras has pinned on it."""
        rows = [self.logits]
        for output in keras.tree.flatten(self.output):
            rows += [output, pinned_logits(output), _pins.get_tensor_attr(output, _MASK)]
        return rows

    def with_rows(self, rows: list[Tensor | None], added_losses: list[Tensor]) -> Passed:
        outputs = [_pinned(*rows[start : start + 3]) for start in range(1, len(rows), 3)]
        return Passed(keras.tree.pack_sequence_as(self.output, outputs), rows[0], added_losses, self.members)
