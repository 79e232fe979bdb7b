"""Forming the team that trains one model: this process's devices, and the workers that were started with it."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager

from zoo._utils import machine
from zoo._utils.console import say
from zoo._utils.libraries import keras, tf
from zoo.engine.team import ALONE, Team
from zoo.errors import ZooError
from zoo.parallel import addresses
from zoo.parallel.agreeing import require_same

type Devices = int | str | None
_joined: list[Team] = []
"""TensorFlow lets a process join one cluster, once."""


def _count(devices: Devices) -> int | None:
    """None stands for all."""
    if devices == "all":
        return None
    if not str(devices).isdigit() or int(str(devices)) < 1:
        raise ZooError(f'devices is "{devices}", but should be a number from 1, or "all".')
    return int(str(devices))


def _require_tensorflow() -> None:
    if keras.backend.backend() != "tensorflow":
        raise ZooError("training on several devices or machines needs TensorFlow. Set KERAS_BACKEND=tensorflow.")


def _local_devices(count: int | None) -> list[str]:
    """GPUs or, where there is none, the logical CPU devices that the program has set up."""
    found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if count and count > len(found):
        has = f"{len(found)}" if found[0].device_type == "GPU" else "no"
        raise ZooError(f"{count} devices were asked for, but TensorFlow sees {has} GPU{'s' * (has != '1')} here.")
    return [device.name for device in found[:count]]


@functools.cache
def _on_devices(names: tuple[str, ...]) -> Team:
    from zoo.engine.replicas import DistributedTeam

    return DistributedTeam(tf.distribute.MirroredStrategy(list(names)))


def _join(count: int | None) -> Team:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # A lost worker gets one line of ours, and not a page of gRPC's.
    _require_tensorflow()
    gpus, resolver = tf.config.get_visible_devices("GPU"), addresses.resolver()
    if (count or 1) > max(len(gpus), 1):
        raise ZooError(f"{count} devices were asked for, but TensorFlow sees {len(gpus)} GPUs here.")
    cluster = resolver.cluster_spec().as_dict()
    index = resolver.task_id + (len(cluster.get("chief", ())) if resolver.task_type == "worker" else 0)
    say(f"Worker {index} of {sum(map(len, cluster.values()))} is waiting for the others.")
    try:
        tf.config.set_visible_devices(gpus[:count], "GPU")
        simple = tf.distribute.cluster_resolver.SimpleClusterResolver(
            resolver.cluster_spec(), task_type=resolver.task_type, task_id=resolver.task_id,
            num_accelerators={"GPU": len(gpus[:count])},
        )  # fmt: skip
        strategy = tf.distribute.MultiWorkerMirroredStrategy(simple)
    except RuntimeError:
        raise ZooError(
            "this process is one of several workers, and TensorFlow has started already. "
            "Call zoo.join_workers() at the top of the program, before any model or tensor is made."
        ) from None
    except tf.errors.OpError as error:
        raise ZooError(f"the workers could not be joined: {error.message.splitlines()[0]}") from None
    from zoo.engine.replicas import DistributedTeam

    return DistributedTeam(strategy, index)


def join_workers(devices: int | str = "all") -> int:
    """Join the workers that `TF_CONFIG` or Slurm's `srun` names, if there are any, and return this one's number.

    The chief is 0. TensorFlow allows this only before its first operation, so a program that calls `zoo.fit` as one of
    several workers calls this at its top. `devices` says how many of this machine's GPUs it uses.

        is_chief = zoo.join_workers() == 0
    """
    if not _joined and addresses.is_worker():
        _joined.append(_join(_count(devices)))
    return _joined[0].index if _joined else 0


def _team(devices: Devices) -> Team:
    join_workers("all" if devices is None else devices)
    if _joined:
        return _joined[0]
    if devices is not None and _count(devices) != 1:
        _require_tensorflow()
        if len(names := _local_devices(_count(devices))) > 1:
            return _on_devices(tuple(names))
    return ALONE


@contextmanager
def working_together(devices: Devices) -> Iterator[Team]:
    """The team. Its workers leave the block together, and one that is lost is an error for the others."""
    team = _team(devices)
    if team.workers == 1:
        yield team
        return
    errors = tf.errors
    lost = errors.UnavailableError, errors.AbortedError, errors.CancelledError, errors.DeadlineExceededError
    versions = {f"the version of {name}": each for name, each in machine.versions().items() if name != "python"}
    try:
        require_same(team, versions)
        yield team
        team.gathered("done")
    except lost:
        raise ZooError(
            "another worker has stopped or cannot be reached, and its own output may say why. "
            "A run of zoo train goes on when all of its workers are started again with --resume."
        ) from None
    team.part()
