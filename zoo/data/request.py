"""What a reader is asked for."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from zoo.config.data import Data
from zoo.data.targets import TargetColumns, Targets
from zoo.runs.card import Card, Input

type Meanwhile = Callable[[], AbstractContextManager[None]]


@dataclass(frozen=True)
class Request:
    settings: Data
    read_targets: Callable[[TargetColumns], Targets]
    """The task's way to read them."""
    images: bool = False
    """The model needs pictures, so flat rows of pixels are folded."""
    like: Card | None = None
    """A trained model's card: prepare the data as it says, and learn nothing."""
    hint: Input | None = None
    """What the model that training starts from was given: the default for image files."""
    fingerprint: bool = True
    """False where no run will record it, which saves a pass over arrays."""

    meanwhile: Meanwhile = nullcontext
    """A block in which the caller gets on with something else. A reader enters it for long work in native code."""

    def ink_box(self, shape: tuple[int, ...], usual: int | None) -> int | None:
        """The box that handwriting is fitted into, if the recipe or the data's own habit asks for one."""
        if self.settings.handwriting is None:
            return usual
        return usual or round(min(shape[:2]) * 20 / 28) if self.settings.handwriting else None
