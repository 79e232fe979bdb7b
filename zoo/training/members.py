"""A model that is made of other runs: training those, here or on workers, and putting them together."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from zoo._utils.console import say
from zoo._utils.files import atomic
from zoo._utils.names import CARD
from zoo.config.recipe import Recipe
from zoo.data.examples import Dataset
from zoo.models.hooks import hooks_of
from zoo.parallel.placing import open_executor
from zoo.runs.run import Run
from zoo.tasks import task_of
from zoo.training.requesting import Job
from zoo.training.trained import Record, Trained

type RunRecipe = Callable[[Recipe, Job], Run]


def _train_member(dataset: Dataset, run_recipe: RunRecipe, recipe: Recipe, job: Job) -> dict[str, bytes]:
    """A worker on another machine is given no folder, and sends the files back."""
    with tempfile.TemporaryDirectory() as scratch:
        run = run_recipe(recipe, replace(job, out=job.out or Path(scratch), shared_data=dataset))
        return {} if job.out else {path.name: path.read_bytes() for path in run.path.iterdir() if path.is_file()}


def _train_members(recipes: list[Recipe], dataset: Dataset, folder: Path, job: Job, run_recipe: RunRecipe) -> list[Run]:
    folders = [folder.absolute() / "members" / str(number + 1) for number in range(len(recipes))]
    # A caller's callback objects must be called in the caller's process.
    with open_executor(1 if job.callbacks else job.workers, job.scheduler, jobs=len(recipes)) as executor:
        shared, running = executor.share(dataset), {}
        for recipe, path in zip(recipes, folders, strict=True):
            if executor.shares_disk or not (path / CARD).exists():
                own = Job(callbacks=job.callbacks, out=path if executor.shares_disk else None, resume=True, workers=1)
                running[executor.submit(_train_member, shared, run_recipe, recipe, own)] = path
        while running:
            for ended in executor.wait(list(running)):
                path = running.pop(ended)
                if files := ended.result():
                    with atomic(path) as scratch:
                        scratch.mkdir()
                        for name, content in files.items():
                            (scratch / Path(name).name).write_bytes(content)
                say(f"Member {path.name} of {len(folders)}: {Run(path).card.headline}")
    return [Run(path) for path in folders]


def train_from_members(recipe: Recipe, dataset: Dataset, folder: Path, job: Job, run_recipe: RunRecipe) -> Trained:
    hooks = hooks_of(recipe.model)
    recipes = hooks.member_recipes(recipe)
    members = _train_members(recipes, dataset, folder, job, run_recipe) if recipes else hooks.earlier_runs(recipe.model)
    history = [row | {"member": f"member {number}"} for number, run in enumerate(members, 1) for row in run.history]
    model = hooks.from_members(members, recipe, dataset)
    if recipe.calibrate:
        from zoo.training.calibrating import calibrate

        calibrate(model, dataset.validation, task_of(dataset.outcome))
    return Trained(model, Record(history=history), members)
