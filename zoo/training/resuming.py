"""Beginning a run in its folder, and making sure that it goes on with the same recipe and data."""

import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from zoo._utils.files import write_csv, write_text
from zoo._utils.names import CARD, RECIPE, WORK
from zoo.config.loading import read_table, resolve
from zoo.config.merging import differences, flatten
from zoo.config.recipe import Recipe
from zoo.data.examples import Dataset
from zoo.errors import Interrupted, ZooError
from zoo.runs.folder import claimed, new_folder

# The data may move, since its fingerprint is checked. The others change no result.
_FREE_KEYS = ("data.source", "name", "description", "checkpoint_seconds")


def as_begun(folder: Path, recipe: Recipe) -> Recipe:
    """The recipe with the choices that the run in the folder has made. Any other difference is refused."""
    if not (folder / RECIPE).is_file():
        return recipe
    begun = resolve(read_table(folder / RECIPE))
    before, now = flatten(begun.table()), flatten(recipe.table())
    chosen = [key for key, value in now.items() if value == "auto" and key.startswith(("model.", "plan"))]
    free = dict.fromkeys([*_FREE_KEYS, *chosen])
    if changes := differences(before | free, now | free):
        raise ZooError(f"{folder} began with another recipe: {changes}. Undo that, or start a new run.")
    return recipe.model_copy(update={"model": begun.model, "plan": begun.plan})


@contextmanager
def run_folder(name: str, out: Path | None, resume: bool, wait: float) -> Iterator[Path]:
    """A claimed folder. If a mistake ends a new run before it has anything to keep, the folder goes too."""
    existed = out is not None and out.exists()
    folder = out or new_folder(name)
    with claimed(folder, resume=resume, wait=wait):
        is_new = not (folder / RECIPE).exists()
        try:
            yield folder
        except ZooError:
            if is_new and not any(folder.rglob("*.npz")) and not any(folder.rglob(CARD)):
                for path in [path for path in folder.iterdir() if path.name != ".lock"] if existed else [folder]:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
            raise
        except KeyboardInterrupt as stop:
            if not (folder / RECIPE).exists():
                raise
            quoted = shlex.quote(str(folder))
            command = f"zoo train {quoted} --out {quoted} --resume"
            raise Interrupted(f"Stopped. To go on, run: {command}", getattr(stop, "signal_number", 2)) from None


def require_same_data(folder: Path, dataset: Dataset) -> None:
    """Record what the run starts from or, if it has begun before, compare."""
    record, fingerprint = folder / WORK / "fingerprint", dataset.facts.fingerprint
    if not record.is_file():
        write_text(record, fingerprint)
    elif (before := record.read_text()) != fingerprint:
        raise ZooError(
            f"the data has changed since {folder} began: its fingerprint was {before[:12]} and is now "
            f"{fingerprint[:12]}. Restore the data, or start a new run."
        )


def begin(folder: Path, recipe: Recipe, dataset: Dataset, choices: list[str]) -> Dataset:
    """Write what is known before training. The data set's notes gain the account of the run's first choices."""
    record = folder / WORK / "choices"
    if choices:
        write_text(record, "\n".join(choices))
    write_text(folder / RECIPE, recipe.toml())
    if dataset.left_out:
        write_csv(folder / "left_out.csv", [("input", "reason"), *dataset.left_out])
    choices = record.read_text(encoding="utf-8").splitlines() if record.is_file() else []
    return replace(dataset, notes=[*dataset.notes, *choices])
