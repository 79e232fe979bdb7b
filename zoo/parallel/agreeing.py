"""Refusing workers that would not be training the same thing."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from zoo.engine.team import Team
from zoo.errors import ZooError, listing


def fingerprint(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:12]


def require_same(team: Team, facts: Mapping[str, Any]) -> None:
    """Every worker raises the same error, which names each fact that differs from the chief's."""
    chiefs, *others = team.gathered({name: str(value) for name, value in facts.items()})
    differences = [
        f"{name} is {own.get(name, 'not set')} on worker {index}, but {chiefs.get(name, 'not set')} on the chief"
        for index, own in enumerate(others, 1)
        for name in chiefs | own
        if own.get(name) != chiefs.get(name)
    ]
    if differences:
        team.part()
        raise ZooError(f"the workers differ: {listing(differences, 5)}. Start them all alike.")
