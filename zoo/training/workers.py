"""One run on several workers. The chief leads it and owns its folder. The others read the data and share the steps.

Each function here is one exchange, which all workers must come to in the same order. Alone, none does anything.
"""

from zoo._utils.console import say
from zoo.config.loading import resolve
from zoo.config.merging import flatten
from zoo.config.recipe import Recipe
from zoo.config.registry import traits_of
from zoo.data.examples import Dataset
from zoo.engine.team import Team
from zoo.errors import ZooError
from zoo.models.hooks import hooks_of
from zoo.parallel.agreeing import require_same
from zoo.runs.run import Run
from zoo.training.devices import announce_devices
from zoo.training.reading import dataset_for, source_for
from zoo.training.requesting import Job
from zoo.training.resampling import on_everything
from zoo.training.resuming import FREE_KEYS, fingerprint_of


def require_same_recipe(recipe: Recipe, job: Job) -> None:
    if job.team.replicas > 1 and traits_of(recipe.model).get("member"):
        raise ZooError("an ensemble is spread member by member, with --workers or --scheduler, and not batch by batch.")
    if job.team.workers > 1:
        keys = {f'"{key}"': value for key, value in flatten(recipe.table()).items() if key not in FREE_KEYS}
        require_same(job.team, keys | {"--resume": job.resume})


def require_same_examples(team: Team, dataset: Dataset) -> None:
    sizes = {f"the number of {split} examples": count for split, count in dataset.facts.examples.items()}
    require_same(team, {"the data's fingerprint": fingerprint_of(dataset)[:12]} | sizes)


def summon(team: Team) -> None:
    """The chief has found that there is training to do."""
    team.from_chief(None)


def dismiss(team: Team, run: Run) -> None:
    team.from_chief(str(run.path))


def chiefs_recipe(team: Team, recipe: Recipe) -> Recipe:
    """With what the chief has chosen for each "auto", now or before the run was stopped."""
    if team.workers == 1:
        return recipe
    table = team.from_chief(recipe.table())
    return recipe if team.is_chief else resolve(table)


def assist(recipe: Recipe, job: Job) -> None:
    """The whole part of a worker that is not the chief."""
    from zoo.training.trainer import Trainer

    team, recipe = job.team, hooks_of(recipe.model).with_data(recipe)
    if (folder := team.from_chief(None)) is None:
        source = source_for(recipe, job.arrays)
        dataset = dataset_for(on_everything(recipe) if recipe.data.folds else recipe, source)
        require_same_examples(team, dataset)
        trainer = Trainer(chiefs_recipe(team, recipe), dataset, job.callbacks, team=team)
        announce_devices(team)
        trainer.run_stages(may_use_validation=True)
        folder = team.from_chief(None)
    say(f"Worker {team.index} is done. The chief has saved the run in its {folder}.")
