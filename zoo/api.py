"""`zoo.train`, and a whole run from top to bottom."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from zoo._utils import interrupts
from zoo._utils.console import say, verbosity
from zoo._utils.files import sha256
from zoo._utils.names import CARD, TRUST, WORK
from zoo.config.recipe import Recipe
from zoo.config.registry import traits_of
from zoo.data.examples import Dataset
from zoo.data.memory import remember
from zoo.errors import require_full_install
from zoo.models.hooks import hooks_of, settled
from zoo.parallel.joining import Devices, working_together
from zoo.report.drawing import Drawing
from zoo.runs.card import read_card
from zoo.runs.claiming import remove_work
from zoo.runs.folder import latest_folder
from zoo.runs.run import Run
from zoo.training.baselines import baselines
from zoo.training.devices import announce_devices, devices_used
from zoo.training.evidence import gather_evidence
from zoo.training.finishing import Kept, finish, keep_model, kept_model
from zoo.training.members import train_from_members
from zoo.training.reading import announce, dataset_for, source_for
from zoo.training.requesting import Job, folder_for, requested_recipe
from zoo.training.resampling import add_cross_validation, add_split_by_time, cross_validated, on_everything
from zoo.training.resuming import as_begun, begin, require_same_data, run_folder
from zoo.training.scoring import held_out_outputs, make_card
from zoo.training.trained import Trained
from zoo.training.trusting import gather_knowledge
from zoo.training.workers import assist, chiefs_recipe, dismiss, require_same_examples, require_same_recipe, summon


def train(
    recipe: str | Path,
    *,
    data: Any = None,
    target: str | int | Sequence[str | int] | None = None,
    overrides: Mapping[str, Any] | Sequence[str] | None = None,
    seed: int | None = None,
    callbacks: Sequence[Any] | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    devices: int | str | None = None,
    verbose: bool = True,
) -> Run | Any:
    """Train a recipe, and leave a complete run folder in `out` or under `runs/`.

    `data` is a name, a path or `(x, y)`. `overrides` are recipe keys, as for `--set`. `callbacks` are Keras
    callbacks. `workers` and `scheduler` say where an ensemble's members are trained. `devices` is how many GPUs
    share each batch, or "all". As one of several workers, any but the chief gets None.

        run = zoo.train("mnist_fast", seed=1, overrides={"fit.epochs": 3})
    """

    require_full_install()
    job = Job(
        arrays=None if isinstance(data, str | Path) else data,
        callbacks=list(callbacks or ()),
        out=folder_for(recipe, out, resume),
        resume=resume,
        workers=workers,
        scheduler=scheduler,
    )
    with verbosity(verbose):
        run = run_on_devices(requested_recipe(recipe, data, target, overrides, seed), job, devices)
        for line in (f"{run.card.name}: {run.card.headline}", *run.card.remarks) if run else ():
            say(line)
    return run


def run_on_devices(recipe: Recipe, job: Job, devices: Devices) -> Run | None:
    """Of several workers, only the chief has the run."""
    with working_together(devices) as team:
        job = replace(job, team=team)
        require_same_recipe(recipe, job)
        if not team.is_chief:
            assist(recipe, job)
            return None
        run = run_recipe(recipe, job)
        dismiss(team, run)
    return run


def run_recipe(recipe: Recipe, job: Job) -> Run:
    """A resumed run passes through the same steps."""
    began, is_member = time.monotonic(), job.is_member
    recipe = hooks_of(recipe.model).with_data(recipe)
    out = job.out or (latest_folder(recipe.name) if job.resume else None)
    if job.resume and out:
        recipe = as_begun(out, recipe)
        if (out / CARD).is_file() and not (out / WORK).is_dir():
            say(f"{out} is finished already, so there is nothing to resume.")
            return Run(out)

    # A killed run's workers need a moment to notice, and to let go of their folders.
    with run_folder(recipe.name, out, job.resume, wait=5 if is_member else 0) as folder, Drawing() as drawing:
        if (folder / CARD).is_file() and not read_card(folder / CARD).missing:
            remove_work(folder)
            return Run(folder)
        if not (kept := kept_model(folder)):
            kept = _train_and_keep(recipe, job, folder, drawing, began)
        finish(folder, kept, None if is_member else drawing)
    return Run(folder)


def _train_and_keep(recipe: Recipe, job: Job, folder: Path, drawing: Drawing, began: float) -> Kept:
    """Data, choices, training, scores, and the master file."""
    source, folds = None, recipe.data.folds
    summon(job.team)
    if not (dataset := job.shared_data):
        source = source_for(recipe, job.arrays, on_free_core=drawing.load)
        dataset = dataset_for(on_everything(recipe) if folds else recipe, source)
        drawing.load()
    require_same_examples(job.team, dataset)
    require_same_data(folder, dataset)
    announce(dataset)
    recipe, choices = settled(recipe, dataset)
    dataset = begin(folder, recipe, dataset, choices)
    pooled = cross_validated(recipe, source, folds, dataset.outcome.classes) if folds and source else None
    if not (source and source.dates):
        source = None  # A large one is not kept through training for nothing.

    trained = _train(recipe, dataset, folder, job)
    dataset = trained.dataset or dataset

    with interrupts.deferred(trained.save):
        outputs = held_out_outputs(trained, dataset)
        card = make_card(recipe, dataset, trained, outputs, pooled.fitted_task(recipe, dataset) if pooled else None)
        if pooled:
            add_cross_validation(card, pooled, dataset.train.y)
        if source:
            add_split_by_time(card, recipe, source)
        if dataset.input.kind == "table" and outputs and not job.is_member:
            card.baselines = baselines(dataset, dataset.held_out[list(outputs)[-1]])
        evidence = gather_evidence(recipe, dataset, trained, card, outputs)
        if not job.is_member:
            gather_knowledge(trained, dataset, outputs, pooled).write(folder / TRUST)
            card.checksums[TRUST] = sha256(folder / TRUST)
    card.hardware |= devices_used(job.team)
    card.seconds = round(time.monotonic() - began, 2)
    remember(folder, dataset, [split for split in outputs if split == "test" or trained.left_out is None])
    keep_model(folder, kept := Kept(trained.model, card, evidence), trained.record.history)
    return kept


def _train(recipe: Recipe, dataset: Dataset, folder: Path, job: Job) -> Trained:
    if traits_of(recipe.model).get("member"):
        return train_from_members(recipe, dataset, folder, job, run_recipe)
    from zoo.training.trainer import Trainer  # It loads Keras, which a mistake should not have to wait for.

    trainer = Trainer(chiefs_recipe(job.team, recipe), dataset, job.callbacks, folder, job.team)
    say(f"Model: {recipe.model['builder']}, {trainer.model.count_params():,} parameters.")
    announce_devices(job.team)
    return trainer.run(may_use_validation=not job.is_member)
