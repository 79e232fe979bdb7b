"""From what a caller asks for to a checked recipe and a job."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo._utils.names import CARD
from zoo.config.loading import changed, load_recipe
from zoo.config.merging import parse_assignment
from zoo.config.options import with_paths
from zoo.config.recipe import Recipe
from zoo.data.examples import Dataset
from zoo.engine.team import ALONE, Team
from zoo.errors import ZooError

ARRAYS = "arrays from Python"


def requested_recipe(
    name: str | Path,
    data: Any,
    target: Any,
    overrides: Mapping[str, Any] | Sequence[str] | None,
    seed: int | None,
) -> Recipe:
    """The recipe with the caller's data, target, seed and overrides in it."""
    if isinstance(overrides, Mapping):
        changes = dict(overrides)
    else:
        changes = dict(map(parse_assignment, [overrides] if isinstance(overrides, str) else overrides or ()))
    if data is not None:
        changes["data.source"] = str(data) if isinstance(data, str | Path) else ARRAYS
    changes |= {key: value for key, value in (("data.target", target), ("seed", seed)) if value is not None}
    recipe = load_recipe(name, changes)
    if recipe.data.source == ARRAYS and data is None:
        raise ZooError(f"{name} was trained on arrays from Python. Pass them again: zoo.train(..., data=(x, y)).")
    recipe = recipe.model_copy(update={"model": with_paths(recipe.model, _lasting)})
    if recipe.data.unlabelled:
        recipe = changed(recipe, {"data.unlabelled": Path(recipe.data.unlabelled).expanduser().absolute()})
    if recipe.data.source in (None, ARRAYS):
        return recipe
    from zoo.data.sources import lasting_name

    source = lasting_name(str(recipe.data.source))
    return recipe.model_copy(update={"data": recipe.data.model_copy(update={"source": source})})


def folder_for(recipe: str | Path, out: str | Path | None, resume: bool) -> Path | None:
    """A run that is given as the recipe resumes in its own folder."""
    out = recipe if out is None and resume and Path(recipe).is_dir() else out
    return None if out is None else Path(out).expanduser()


def _lasting(name: str) -> str:
    """A model or weights file, named so that the run can repeat from any folder."""
    path = Path(name).expanduser()
    is_there = path.is_file() or any((path / file).is_file() for file in (CARD, "model.safetensors"))
    return str(path.absolute()) if is_there else name


@dataclass(frozen=True, kw_only=True)
class Job:
    """How a recipe is run: all that is no part of the recipe itself."""

    arrays: Any = None
    """Data from Python, in place of the recipe's source."""
    callbacks: Sequence[Any] = ()
    out: Path | None = None
    resume: bool = False
    workers: int | None = None
    scheduler: str | None = None
    team: Team = ALONE
    shared_data: Dataset | None = None
    """For a member of an ensemble, the ensemble's. A member gets no exports and no report."""

    @property
    def is_member(self) -> bool:
        return self.shared_data is not None
