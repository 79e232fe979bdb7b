"""Saying what a run trains on."""

from zoo._utils import machine
from zoo._utils.console import say
from zoo._utils.libraries import keras
from zoo.engine.team import Team


def _gpus(team: Team) -> list[str]:
    from zoo.engine.backends.chosen import backend

    return backend.gpu_names()[: team.devices]


def devices_used(team: Team) -> dict[str, str | int]:
    """For the card, beside the CPU."""
    facts: dict[str, str | int] = {"gpu": ", ".join(gpus)} if (gpus := _gpus(team)) else {}
    return facts | ({"workers": team.workers, "devices": team.devices} if team.replicas > 1 else {})


def announce_devices(team: Team) -> None:
    gpus, cores = _gpus(team), machine.own_cores()
    own = f"GPU {', '.join(gpus)}" if gpus else f"CPU, {cores} core{'s' * (cores > 1)}"
    own += f", as {team.devices} logical devices" if team.devices > 1 and not gpus else ""
    say(f"Device: {own}" + (f", as worker {team.index} of {team.workers}." if team.workers > 1 else "."))
    if not gpus and machine.nvidia_cards():
        remedy = 'pip install "jax[cuda]"' if keras.backend.backend() == "jax" else 'pip install ".[gpu]"'
        say(
            f"This machine has an NVIDIA card, but {keras.backend.backend()} cannot use it. It needs Linux or WSL2, "
            f"a recent driver, and CUDA's libraries: {remedy}"
        )
