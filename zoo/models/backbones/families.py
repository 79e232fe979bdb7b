"""Which family's function makes an architecture, and with what settings."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from zoo.config.registry import builders
from zoo.surgery.layer_names import Tensor

VARIANTS: dict[str, tuple[Callable[..., Tensor], Any]] = {}


def family[Family: Callable[..., Tensor]](variants: Mapping[str, Any]) -> Callable[[Family], Family]:
    """Register `(net, pixels, variant) -> features`. A row is a pattern of names, with what shapes do not tell."""

    def register(function: Family) -> Family:
        VARIANTS.update({pattern: (function, variant) for pattern, variant in variants.items()})
        return function

    return register


def family_of(architecture: str) -> tuple[Callable[..., Tensor], Any] | None:
    builders()  # Imports every file of `zoo.models`.
    return next((found for pattern, found in VARIANTS.items() if re.fullmatch(pattern, architecture)), None)
