"""Making sure that a run goes on with the recipe and the data that it began with."""

from pathlib import Path

from zoo.errors import ZooError
from zoo.files import write_text
from zoo.names import RECIPE, WORK
from zoo.recipe.loading import read_table, resolve
from zoo.recipe.merging import differences, flatten
from zoo.recipe.schema import Recipe

# The data may move, since its fingerprint is checked. The others change no result.
_FREE_KEYS = ("data.source", "name", "description", "checkpoint_seconds")


def require_same_recipe(folder: Path, recipe: Recipe) -> None:
    if not (folder / RECIPE).is_file():
        return
    before, now = flatten(resolve(read_table(folder / RECIPE)).table()), flatten(recipe.table())
    if changes := differences(before | dict.fromkeys(_FREE_KEYS), now | dict.fromkeys(_FREE_KEYS)):
        raise ZooError(f"{folder} began with another recipe: {changes}. Undo that, or start a new run.")


def begin(folder: Path, recipe: Recipe, fingerprint: str) -> None:
    """Record what the run starts from or, if it has begun before, compare."""
    record = folder / WORK / "fingerprint"
    if not record.is_file():
        write_text(record, fingerprint)
    elif (before := record.read_text()) != fingerprint:
        raise ZooError(
            f"the data has changed since {folder} began: its fingerprint was {before[:12]} and is now "
            f"{fingerprint[:12]}. Restore the data, or start a new run."
        )
    write_text(folder / RECIPE, recipe.toml())
