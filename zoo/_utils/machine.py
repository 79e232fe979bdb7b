"""What this computer has: cores, memory, processor and libraries."""

import functools
import math
import os
import platform
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

from zoo.errors import ZooError

_CGROUP = Path("/sys/fs/cgroup")
_BUILDS = ("", "-gpu", "-cpu", "-openvino", "-directml")


def _limits(*files: str) -> list[int]:
    """The numbers in those of a container's files that exist. "max" and -1 mean no limit, and are left out."""
    words = (word for name in files if (_CGROUP / name).is_file() for word in (_CGROUP / name).read_text().split())
    return [int(word) for word in words if word.isdigit()]


def visible_cores() -> int:
    return os.process_cpu_count() or 1


def cores() -> int:
    """The cores that this process may use, within a container's quota of time."""
    quota = _limits("cpu.max") or _limits("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min(visible_cores(), math.ceil(quota[0] / quota[1])) if len(quota) == 2 else visible_cores()


def own_cores() -> int:
    """Of those, the share that a worker among several was given."""
    return min(cores(), int(os.environ.get("TF_NUM_INTRAOP_THREADS") or 0) or cores())


@functools.cache
def _cpu_facts() -> dict[str, str]:
    path = Path("/proc/cpuinfo")
    lines = path.read_text().partition("\n\n")[0].splitlines() if path.exists() else []
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def instructions() -> str:
    """What the processor can do, as text that differs where that does."""
    return _cpu_facts().get("flags") or f"{platform.machine()} {platform.processor()}"


def has_bfloat16() -> bool:
    """Whether the CPU multiplies bfloat16 natively. Elsewhere it is emulated, and slower than float32."""
    return bool({"avx512_bf16", "amx_bf16"} & set(instructions().split()))


def nvidia_cards() -> list[str]:
    """What `CUDA_VISIBLE_DEVICES` would call each card that this process may use. It starts no CUDA here."""
    if (allowed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in allowed.split(",") if name not in ("", "-1")]
    if not (program := shutil.which("nvidia-smi")):
        return []
    listed = subprocess.run([program, "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True)
    return listed.stdout.split() if listed.returncode == 0 else []


def memory() -> int:
    """Bytes of memory: the machine's, or the container's limit if that is lower."""
    import psutil

    return min([psutil.virtual_memory().total, *_limits("memory.max", "memory/memory.limit_in_bytes")])


def require_memory(needed: float, what: str, remedy: str) -> None:
    if needed > 0.8 * memory():
        raise ZooError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, but this machine has "
            f"{memory() / 1e9:,.1f} GB, and the zoo uses at most 80% of that. {remedy}"
        )


def hardware() -> dict[str, str | int]:
    cpu = _cpu_facts().get("model name") or platform.processor() or platform.machine()
    return {"cpu": cpu, "cores": cores(), "memory_gb": round(memory() / 2**30), "system": platform.system()}


def versions() -> dict[str, str]:
    """Of those that are installed, under any of the names that their builds have."""
    found = {"python": platform.python_version()}
    for name in ("zoo-keras", "keras", "tensorflow", "numpy", "onnxruntime"):
        builds = (each for build in _BUILDS for each in metadata.distributions(name=name + build))
        if installed := next(builds, None):
            found[name] = installed.version
    return found
