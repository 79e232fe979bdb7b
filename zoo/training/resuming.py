"""Beginning a run in its folder, and making sure that it goes on with the same recipe and data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from zoo._utils.files import remove_if_empty, write_csv, write_text
from zoo._utils.names import CHOICES, FINGERPRINT, LEFT_OUT, RECIPE, WORK
from zoo.config.loading import read_table, resolve
from zoo.config.merging import differences, flatten
from zoo.config.migrations import as_it_ran
from zoo.config.recipe import Recipe
from zoo.data.examples import Dataset
from zoo.errors import Interrupted, ZooError
from zoo.runs.claiming import claimed, is_run, remove_work, work_files
from zoo.runs.folder import new_folder, resume_command

# The data may move, since its fingerprint is checked. The others change no result.
FREE_KEYS = ("data.source", "name", "description", "checkpoint_seconds")


def as_begun(folder: Path, recipe: Recipe) -> Recipe:
    """The recipe with the choices that the run in the folder has made. Any other difference is refused."""
    if not (folder / RECIPE).is_file():
        return recipe
    begun = resolve(as_it_ran(table := read_table(folder / RECIPE)))
    before, now = flatten(begun.table()), flatten(recipe.table())
    chosen = [key for key, value in now.items() if value == "auto" and key.startswith(("model.", "plan"))]
    as_new = flatten(resolve(table).table())
    free = dict.fromkeys([*FREE_KEYS, *chosen, *(key for key in before if before[key] != as_new.get(key))])
    if changes := differences(before | free, now | free):
        raise ZooError(f"{folder} began with another recipe: {changes}. Undo that, or start a new run.")
    own = {key: getattr(recipe, key) for key in ("name", "description", "checkpoint_seconds")}
    return begun.model_copy(update=own | {"data": begun.data.model_copy(update={"source": recipe.data.source})})


def _undo_beginning(folder: Path) -> None:
    """Take back what `begin` wrote, unless the run has something to go on from."""
    kept = [path for path in work_files(folder) if path.name not in (FINGERPRINT, CHOICES)]
    remove_if_empty(folder / "members")
    if not kept and not (folder / "members").exists():
        for name in (RECIPE, LEFT_OUT) if work_files(folder) else ():
            (folder / name).unlink(missing_ok=True)
        remove_work(folder)


@contextmanager
def run_folder(name: str, out: Path | None, resume: bool, wait: float) -> Iterator[Path]:
    """A claimed folder. If a mistake ends a new run before it has anything to keep, what it made goes too."""
    existed = out is not None and out.exists()
    folder = out or new_folder(name)
    try:
        with claimed(folder, resume=resume, wait=wait):
            is_new = not is_run(folder)
            try:
                yield folder
            except ZooError:
                if is_new:
                    _undo_beginning(folder)
                raise
    except KeyboardInterrupt as stop:
        if not (folder / RECIPE).exists():
            raise
        raise Interrupted(
            f"Stopped. To go on, run: {resume_command(folder)}", getattr(stop, "signal_number", 2)
        ) from None
    finally:
        if not existed:
            remove_if_empty(folder)


def fingerprint_of(dataset: Dataset) -> str:
    return dataset.unlabelled_fingerprint[:6] + dataset.facts.fingerprint


def require_same_data(folder: Path, dataset: Dataset) -> None:
    """Record what the run starts from or, if it has begun before, compare."""
    record, fingerprint = folder / WORK / FINGERPRINT, fingerprint_of(dataset)
    if not record.is_file():
        write_text(record, fingerprint)
    elif (before := record.read_text()) != fingerprint:
        raise ZooError(
            f"the data has changed since {folder} began: its fingerprint was {before[:12]} and is now "
            f"{fingerprint[:12]}. Restore the data, or start a new run."
        )


def begin(folder: Path, recipe: Recipe, dataset: Dataset, choices: list[str]) -> Dataset:
    """Write what is known before training. The data set's notes gain the account of the run's first choices."""
    record = folder / WORK / CHOICES
    if choices:
        write_text(record, "\n".join(choices))
    write_text(folder / RECIPE, recipe.toml())
    if dataset.left_out:
        write_csv(folder / LEFT_OUT, [("input", "reason"), *dataset.left_out])
    choices = record.read_text(encoding="utf-8").splitlines() if record.is_file() else []
    return replace(dataset, notes=[*dataset.notes, *choices])
