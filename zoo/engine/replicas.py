"""A team on `tf.distribute`: several devices, several processes, or both.

Only the forward and backward passes are shared out. Each process puts the replicas' outputs together, and computes the
loss, the metrics and the update on ordinary variables, as one device would. So Keras never meets a mirrored variable,
which its own `fit` fails on with several workers, and the trained model is an ordinary one.
"""

import io
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from zoo._utils.bundles import pack, unpack
from zoo._utils.libraries import tf
from zoo.engine.backends.protocol import Batch, Variables
from zoo.engine.forward import Forward
from zoo.engine.parts import InputsOf, LossOf, Parts, part_of, updated_in_turns
from zoo.engine.passed import Passed
from zoo.engine.team import Team, spans
from zoo.surgery.layer_names import Tensor

_BYTES_A_PACK = 2**22
"""One message of a whole gradient takes three times as long as packs of this size."""


class _Replica(NamedTuple):
    tape: Any
    passed: Passed
    placed: list[Tensor | None]
    """Its added loss and its rows, each at its place among zeros: summed over the replicas, they are the batch's."""


def _summed(values: list[Any]) -> list[Any]:
    """Over all replicas, in one exchange. None stays None."""
    packs = tf.distribute.experimental.CommunicationOptions(bytes_per_pack=_BYTES_A_PACK)
    present = [_here(each) for each in values if each is not None]
    sums = iter(tf.distribute.get_replica_context().all_reduce("SUM", present, packs))
    return [None if each is None else next(sums) for each in values]


def _here(value: Any) -> Any:
    """On the current replica's device."""
    if isinstance(value, tf.IndexedSlices):
        return tf.IndexedSlices(tf.identity(value.values), tf.identity(value.indices), value.dense_shape)
    return tf.identity(value)


def _plus(first: Any, second: Any) -> Any:
    return second if first is None else first if second is None else tf.add_n([first, second])


@dataclass(frozen=True, kw_only=True, eq=False)
class Replicas(Parts):
    strategy: Any
    own: range
    """The numbers of this process's replicas."""

    def on_each(self, function: Any) -> Any:
        """Call it on each of this process's devices with that one's place among them. They must all give the same."""
        places = self.strategy.experimental_distribute_values_from_function(lambda at: at.replica_id_in_sync_group)
        found = self.strategy.run(lambda number: function(int(tf.get_static_value(number)) - self.own.start), (places,))
        return self.strategy.experimental_local_results(found)[0]

    def _ahead(self, forward: Forward, inputs_of: InputsOf, batch: Batch, training: bool) -> tuple[list[_Replica], Any]:
        size = batch["rows"].shape[0]
        own = spans(size, self.count)[self.own.start : self.own.stop]
        # A replica for which a short batch has no example takes one all the same, and drops its answer.
        inputs = [inputs_of(part_of(batch, min(start, size - 1), max(stop, start + 1))) for start, stop in own]
        replicas: list[_Replica] = []

        def ahead(place: int) -> list[Any]:
            start, stop = own[place]
            with tf.GradientTape() as tape:
                passed = forward(inputs[place], training)
                added = sum((tf.reduce_sum(tf.cast(each, tf.float32)) for each in passed.added_losses), tf.zeros(()))
                placed = [added * ((stop - start) / size)]
                for rows in passed.rows():
                    placed.append(rows if rows is None else _placed(rows, start, stop, size, passed.members))
            replicas.append(_Replica(tape, passed, placed))
            return _summed(placed)

        with updated_in_turns(forward.moving_norms, len(own)):
            return replicas, self.on_each(ahead)

    def forward(self, forward: Forward, inputs_of: InputsOf, batch: Batch, training: bool) -> Passed:
        replicas, whole = self._ahead(forward, inputs_of, batch, training)
        return _whole_pass(replicas[0].passed, whole)

    def gradients(
        self, forward: Forward, inputs_of: InputsOf, batch: Batch, loss_of: LossOf, trained: Variables, state: Variables
    ) -> tuple[list[Tensor], Any]:
        replicas, whole = self._ahead(forward, inputs_of, batch, training=True)
        weights, present = [each.value for each in trained], [n for n, each in enumerate(whole) if each is not None]
        with tf.GradientTape() as tape:
            tape.watch(watched := [whole[n] for n in present])
            loss, found = loss_of(batch, _whole_pass(replicas[0].passed, whole))
        upstream, of_penalties = tape.gradient(loss, [watched, weights])
        used = {n: gradient for n, gradient in zip(present, upstream, strict=True) if gradient is not None}
        is_alone = len(self.own) == self.count
        statistics = [] if is_alone else [v for n in forward.moving_norms for v in (n.moving_mean, n.moving_variance)]

        def back(place: int) -> list[Any]:
            replica = replicas[place]
            gradients = replica.tape.gradient([replica.placed[n] for n in used], weights, list(used.values()))
            return _summed([*gradients, *(each.value / self.count for each in statistics)])

        sums = self.on_each(back)
        for variable, mean in zip(statistics, sums[len(weights) :], strict=True):
            variable.assign(mean)
        return list(map(_plus, sums[: len(weights)], of_penalties, strict=True)), found


def _placed(rows: Tensor, start: int, stop: int, size: int, members: int) -> Tensor:
    margins = [(start * members, (size - stop) * members), *[(0, 0)] * (len(rows.shape) - 1)]
    return tf.pad(tf.cast(rows[: (stop - start) * members], tf.float32), margins)


def _whole_pass(part: Passed, whole: list[Any]) -> Passed:
    added, *rows = whole
    typed = [None if like is None else tf.cast(each, like.dtype) for each, like in zip(rows, part.rows(), strict=True)]
    return part.with_rows(typed, [added] if part.added_losses else [])


class DistributedTeam(Team):
    def __init__(self, strategy: Any, index: int = 0) -> None:
        self.strategy, self.index, self.devices = strategy, index, len(strategy.extended.worker_devices)
        self.workers = strategy.num_replicas_in_sync // self.devices
        own = range(index * self.devices, (index + 1) * self.devices)
        self.parts = replicas = Replicas(self.replicas, strategy=strategy, own=own)

        def gather(words: Tensor) -> Tensor:
            def of_first_device(place: int) -> Tensor:
                return tf.distribute.get_replica_context().all_gather(_here(words[:0] if place else words), 0)

            return replicas.on_each(of_first_device)

        self._gather = tf.function(gather, input_signature=[tf.TensorSpec([None], tf.int64)], autograph=False)

    def gathered(self, value: Any) -> list[Any]:
        """Each message travels as its length and its bytes, in the integers that every device can gather."""
        if self.workers == 1:
            return [value]
        message = pack({"value": value})
        words = np.append(len(message), np.frombuffer(message + bytes(-len(message) % 8), np.int64))
        stream, values = io.BytesIO(self._gather(words).numpy().tobytes()), []
        for _ in range(self.workers):
            length = int(np.frombuffer(stream.read(8), np.int64)[0])
            values.append(unpack(stream.read(length + -length % 8)[:length])["value"])
        return values

    def part(self) -> None:
        with suppress(tf.errors.OpError):
            self.gathered(None)
