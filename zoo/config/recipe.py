"""A whole recipe, checked."""

from typing import Annotated, Any, Self

import tomli_w
from pydantic import Field, model_validator

from zoo.config.data import Data
from zoo.config.fit import Fit
from zoo.config.registry import callbacks, traits_of
from zoo.config.section import Count, Positive, Section
from zoo.errors import unknown

FORMAT_VERSION = 2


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
    calibrate: bool = Field(default=False, description="Scale the logits so that held-out probabilities come true.")
    data: Data = Field(default_factory=Data)
    model: dict[str, Any] = Field(description="`builder`, and that builder's options.")
    fit: Fit = Field(default_factory=Fit)
    stages: tuple[Fit, ...] = Field(
        default=(), description="Stages in order. Each takes `[fit]` and changes some keys."
    )
    plans: dict[str, tuple[Count, ...]] = Field(
        default={}, description="Named lists of stages, by their numbers from 1. Only one list is run."
    )
    plan: str = Field(default="auto", description='Which of `plans`. "auto" is the builder\'s choice, or the first.')
    search: dict[str, Any] = Field(default={}, description="Ranges and choices for `zoo search`, by dotted key.")

    @property
    def fits(self) -> tuple[Fit, ...]:
        """The stages to run. Until a plan is chosen, all of them."""
        return tuple(self.stages[number - 1] for number in self.plans.get(self.plan, ())) or self.stages or (self.fit,)

    @property
    def seeded_data(self) -> Data:
        """`[data]` with the seed of the splits filled in."""
        return self.data.model_copy(update={"seed": self.seed}) if self.data.seed is None else self.data

    @property
    def models(self) -> list[dict[str, Any]]:
        """The model's table, and the tables of the models inside it."""
        tables = [self.model]
        for table in tables:
            tables += [value for value in table.values() if isinstance(value, dict) and "builder" in value]
        return tables

    @property
    def wants_images(self) -> bool:
        augments = any(stage.augment.active for stage in self.fits)
        return augments or any(traits_of(table).get("images") for table in self.models)

    @property
    def task(self) -> str:
        """The task that a builder is for, or else the one that `[data]` asks for."""
        return next((task for table in self.models if (task := traits_of(table).get("task"))), self.data.task)

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        for stage in self.fits if self.plan == "auto" else self.stages:
            for callback in stage.callbacks:
                callbacks[callback.name]
        if self.plan not in ("auto", *self.plans):
            raise unknown("plan", self.plan, self.plans, list_all=True)
        if any(number > len(self.stages) for numbers in self.plans.values() for number in numbers):
            raise ValueError(f'"plans" names a stage that is not there: the recipe has {len(self.stages)}.')
        return self

    def table(self) -> dict[str, Any]:
        """Every setting, as plain data that reads back into the same recipe."""
        unused = {"fit" if self.stages else "stages"} | (set() if self.plans else {"plan"})
        table = self.model_dump(mode="json", exclude_none=True, exclude=unused)
        return {key: value for key, value in table.items() if value != {}}

    def toml(self) -> str:
        return tomli_w.dumps(self.table())
