"""Which other processes this one was started with, from `TF_CONFIG` or Slurm. It loads no TensorFlow."""

import json
import os
from typing import Any

from zoo._utils.libraries import tf
from zoo.errors import ZooError

_EXAMPLE = '{"cluster": {"worker": ["HOST1:PORT", "HOST2:PORT"]}, "task": {"type": "worker", "index": 0}}'
_JOBS = ("chief", "worker")


def _from_tf_config() -> list[str]:
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not config.get("cluster"):
            return []
        cluster, task = config["cluster"], config["task"]
        addresses = [address for job in _JOBS for address in cluster.get(job, ())]
        is_named = task["type"] in _JOBS and 0 <= int(task["index"]) < len(cluster[task["type"]])
        has_ports = all(address.rpartition(":")[2].isdigit() for address in addresses)
    except ValueError, KeyError, TypeError, AttributeError:
        is_named = False
    if not (is_named and has_ports and set(cluster) <= set(_JOBS) and len(set(addresses)) == len(addresses)):
        raise ZooError(f"TF_CONFIG should name each worker's own address and then this worker, as in {_EXAMPLE}.")
    return addresses


def _slurm_tasks() -> int:
    """Only `srun` sets this. The script of a batch job is one process, however many tasks the job has."""
    return int(os.environ.get("SLURM_STEP_NUM_TASKS") or 1)


def is_worker() -> bool:
    """Whether it is one of several."""
    return (len(_from_tf_config()) or _slurm_tasks()) > 1


def resolver() -> Any:
    """The cluster as TensorFlow takes it."""
    resolvers = tf.distribute.cluster_resolver
    if _from_tf_config():
        return resolvers.TFConfigClusterResolver()
    # Jobs that share a machine need ports of their own. Slurm hands out the GPUs, so their count here is idle.
    port = 20000 + 64 * (int(os.environ.get("SLURM_JOB_ID") or 0) % 190)
    slurm = resolvers.SlurmClusterResolver(
        port_base=port, gpus_per_node=_slurm_tasks(), gpus_per_task=1, auto_set_gpu=False
    )
    cluster = slurm.cluster_spec()
    return resolvers.SimpleClusterResolver(cluster, task_type=slurm.task_type, task_id=slurm.task_id)
