"""From what a caller asks for to a finished run."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.names import CARD
from zoo.recipe.loading import load_recipe
from zoo.recipe.merging import parse_assignment
from zoo.recipe.schema import Recipe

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
    recipe = recipe.model_copy(update={"model": _with_lasting_paths(recipe.model)})
    if recipe.data.source in (None, ARRAYS):
        return recipe
    from zoo.data.sources import lasting_name

    source = lasting_name(str(recipe.data.source))
    return recipe.model_copy(update={"data": recipe.data.model_copy(update={"source": source})})


def _with_lasting_paths(value: Any, key: str = "") -> Any:
    """A model's table with the files that it starts from named so that the run can repeat from any folder."""
    if isinstance(value, dict):
        return {name: _with_lasting_paths(item, name) for name, item in value.items()}
    if key == "runs":
        return tuple(_with_lasting_paths(item, "source") for item in value)
    if key in ("source", "weights") and isinstance(value, str):
        path = Path(value).expanduser()
        if path.is_file() or any((path / name).is_file() for name in (CARD, "model.safetensors")):
            return str(path.absolute())
    return value


def launch(
    recipe: Recipe,
    arrays: Any = None,
    callbacks: Sequence[Any] = (),
    out: Path | None = None,
    resume: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Any:
    from zoo.search import ensembles
    from zoo.training.reading import dataset_for, source_for
    from zoo.training.session import run_recipe, train_stages

    make = functools.partial(train_stages, callbacks=callbacks)
    if recipe.model["builder"] == "ensemble":
        recipe = ensembles.with_members_data(recipe)
        make = functools.partial(ensembles.train_ensemble, callbacks=callbacks, workers=workers, scheduler=scheduler)
    return run_recipe(recipe, lambda: dataset_for(recipe, source_for(recipe, arrays)), make, out, resume=resume)
