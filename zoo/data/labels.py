"""From labels as people give them to class numbers."""

import re
from collections.abc import Iterable

import numpy as np

from zoo.errors import ZooError

MAX_CLASSES = 10_000
ANSWERS = dict.fromkeys(("0", "false", "no", "n", "f"), 0) | dict.fromkeys(("1", "true", "yes", "y", "t"), 1)
"""The ways to say no and yes, in lower case."""


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Sorted as people count: 2 comes before 10."""

    def key(name: str) -> tuple[float, list[object], str]:
        value = float(name) if re.fullmatch(r"-?\d{1,300}(\.\d+)?", name) else np.inf
        pieces = re.split(r"(\d{1,300})", name.casefold())
        return value, [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name

    return sorted(set(names), key=key)


def class_name(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value)) if whole else str(value)  # type: ignore[call-overload]


def check_class_count(count: int, where: str) -> None:
    if count > MAX_CLASSES:
        raise ZooError(f"{where} has more than {MAX_CLASSES:,} classes, the limit. Is it the right target?")


def number_classes(labels: np.ndarray, where: str) -> tuple[np.ndarray, list[str]]:
    """Each label's class number, and the classes' names."""
    distinct, inverse = np.unique(labels, return_inverse=True)
    check_class_count(len(distinct), where)
    names = [class_name(value) for value in distinct]
    classes = in_natural_order(names)
    numbers = {name: number for number, name in enumerate(classes)}
    return np.array([numbers[name] for name in names], np.int32)[inverse], classes
