"""An LSTM whose loop over time holds only what depends on the step before.

The inputs' products and the weights' gradients are a few large products outside the loop, and the two loops are XLA's.
"""

from typing import Any

from zoo._utils.libraries import tf


def _gates(sums: Any) -> list[Any]:
    entry, forget, candidate, exit_ = tf.split(sums, 4, axis=-1)
    return [tf.sigmoid(entry), tf.sigmoid(forget), tf.tanh(candidate), tf.sigmoid(exit_)]


@tf.function(jit_compile=True, autograph=False)
def _ahead(driven: Any, recurrent: Any, hidden: Any, cell: Any) -> Any:
    """For each time: the gates' sums, and both states after it."""

    def step(before: tuple[Any, Any, Any], drive: Any) -> tuple[Any, Any, Any]:
        sums = drive + before[1] @ recurrent
        entry, forget, candidate, exit_ = _gates(sums)
        cell = forget * before[2] + entry * candidate
        return sums, exit_ * tf.tanh(cell), cell

    return tf.scan(step, driven, (driven[0], hidden, cell))


@tf.function(jit_compile=True, autograph=False)
def _back(sums: Any, recurrent: Any, cells_before: Any, cells: Any, of_hiddens: Any, of_last_cell: Any) -> Any:
    """The gradients of each time's sums, and of the two first states."""
    transposed = tf.transpose(recurrent)

    def step(later: tuple[Any, Any, Any], now: tuple[Any, ...]) -> tuple[Any, Any, Any]:
        (entry, forget, candidate, exit_), before, squashed = _gates(now[0]), now[1], tf.tanh(now[2])
        of_hidden = now[3] + later[1]
        of_cell = later[2] + of_hidden * exit_ * (1 - squashed**2)
        of_gates = [
            of_cell * candidate * entry * (1 - entry),
            of_cell * before * forget * (1 - forget),
            of_cell * entry * (1 - candidate**2),
            of_hidden * squashed * exit_ * (1 - exit_),
        ]
        of_sums = tf.concat(of_gates, axis=-1)
        return of_sums, of_sums @ transposed, of_cell * forget

    start = sums[0], tf.zeros_like(of_last_cell), of_last_cell
    of_sums, of_hidden, of_cell = tf.scan(step, (sums, cells_before, cells, of_hiddens), start, reverse=True)
    return of_sums, of_hidden[0], of_cell[0]


def _rows(values: Any) -> Any:
    return tf.reshape(values, (-1, values.shape[-1]))


@tf.custom_gradient
def _recur(driven: Any, recurrent: Any, hidden: Any, cell: Any) -> Any:
    sums, hiddens, cells = _ahead(*map(tf.stop_gradient, (driven, recurrent, hidden, cell)))

    def gradients(of_hiddens: Any, of_last_cell: Any) -> tuple[Any, ...]:
        hiddens_before, cells_before = (tf.concat([a[None], b[:-1]], 0) for a, b in ((hidden, hiddens), (cell, cells)))
        of_sums, *of_states = _back(sums, recurrent, cells_before, cells, of_hiddens, of_last_cell)
        return of_sums, tf.matmul(_rows(hiddens_before), _rows(of_sums), transpose_a=True), *of_states

    return (hiddens, cells[-1]), gradients


def lstm(layer: Any, sequences: Any, states: list[Any]) -> tuple[Any, Any, list[Any]]:
    """What the layer's `inner_loop` returns: the last output, all outputs, and the last states."""
    cell, by_time = layer.cell, tf.transpose(sequences, (1, 0, 2))
    by_time = tf.reverse(by_time, [0]) if layer.go_backwards else by_time
    driven = tf.nn.bias_add(_rows(by_time) @ cell.kernel.value, cell.bias.value)
    driven = tf.reshape(driven, (by_time.shape[0], -1, 4 * cell.units))
    hiddens, last_cell = _recur(driven, tf.convert_to_tensor(cell.recurrent_kernel), *states)
    return hiddens[-1], tf.transpose(hiddens, (1, 0, 2)), [hiddens[-1], last_cell]
