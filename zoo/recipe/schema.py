"""A whole recipe, checked."""

from typing import Annotated, Any, Self

import tomli_w
from pydantic import Field, model_validator

from zoo.recipe.data import Data
from zoo.recipe.fit import Fit
from zoo.recipe.section import Positive, Section
from zoo.registry import builders, callbacks

FORMAT_VERSION = 1


class Recipe(Section):
    format_version: Annotated[int, Field(ge=1, le=FORMAT_VERSION)] = Field(
        default=FORMAT_VERSION, description="The version of the recipe format."
    )
    name: str = Field(default="recipe", description="The run's name. Default: the file's name.")
    description: str = Field(default="", description="One sentence, for `zoo list` and the report.")
    seed: Annotated[int, Field(ge=0, lt=2**32)] = Field(
        default=0, description="Decides the splits, the first weights, the order, dropout and augmentation."
    )
    checkpoint_seconds: Positive = Field(default=30, description="The time between checkpoints.")
    data: Data = Field(default_factory=Data)
    model: dict[str, Any] = Field(description="`builder`, and that builder's options.")
    fit: Fit = Field(default_factory=Fit)
    stages: tuple[Fit, ...] = Field(
        default=(), description="Stages in order. Each takes `[fit]` and changes some keys."
    )
    search: dict[str, Any] = Field(default={}, description="Ranges and choices for `zoo search`, by dotted key.")

    @property
    def plan(self) -> tuple[Fit, ...]:
        """The stages to run."""
        return self.stages or (self.fit,)

    @property
    def split_seed(self) -> int:
        return self.seed if self.data.seed is None else self.data.seed

    @property
    def models(self) -> list[dict[str, Any]]:
        """The model's table, and the tables of the models inside it."""
        tables = [self.model]
        for table in tables:
            tables += [value for value in table.values() if isinstance(value, dict) and "builder" in value]
        return tables

    @property
    def wants_images(self) -> bool:
        augments = any(stage.augment.active for stage in self.plan)
        return augments or any(builders()[table["builder"]].images for table in self.models)

    @property
    def wants_pairs(self) -> bool:
        return any(table["builder"] == "two_tower" for table in self.models)

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        for stage in self.plan:
            for callback in stage.callbacks:
                callbacks[callback.name]
            if stage.loss.name == "cosine_classifier" and not (
                self.model.get("shared") and self.model.get("join") == "cosine"
            ):
                raise ValueError("the cosine_classifier loss needs shared towers joined by cosine.")
        if not self.wants_pairs and (self.data.hold_out == "classes" or self.data.turned_classes):
            raise ValueError("data.hold_out and data.turned_classes are for the two_tower builder.")
        return self

    def table(self) -> dict[str, Any]:
        """Every setting, as plain data that reads back into the same recipe."""
        table = self.model_dump(mode="json", exclude_none=True, exclude={"fit" if self.stages else "stages"})
        return {key: value for key, value in table.items() if value != {}}

    def toml(self) -> str:
        return tomli_w.dumps(self.table())
