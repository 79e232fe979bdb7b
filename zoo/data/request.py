"""What a reader is asked for."""

from dataclasses import dataclass

from zoo.recipe.data import Data
from zoo.runs.card import Card, Input


@dataclass(frozen=True)
class Request:
    settings: Data
    images: bool = False
    """The model needs pictures, so flat rows of pixels are folded."""
    like: Card | None = None
    """A trained model's card: prepare the data as it says, and learn nothing."""
    hint: Input | None = None
    """What the model that training starts from was given: the default for image files."""
    fingerprint: bool = True
    """False where no run will record it, which saves a pass over arrays."""

    @property
    def task(self) -> str:
        return self.like.task if self.like else self.settings.task

    def ink_box(self, shape: tuple[int, ...], usual: int | None) -> int | None:
        """The box that handwriting is fitted into, if the recipe or the data's own habit asks for one."""
        if self.settings.handwriting is None:
            return usual
        return usual or round(min(shape[:2]) * 20 / 28) if self.settings.handwriting else None
