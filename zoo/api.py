"""`zoo.train`, and a whole run from top to bottom."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from zoo._utils import interrupts
from zoo._utils.console import say, verbosity
from zoo._utils.names import CARD, WORK
from zoo.config.recipe import Recipe
from zoo.config.registry import traits_of
from zoo.data.memory import remember
from zoo.models.hooks import hooks_of, settled
from zoo.report.drawing import Drawing
from zoo.runs.card import read_card
from zoo.runs.claiming import remove_work
from zoo.runs.folder import latest_folder
from zoo.runs.run import Run
from zoo.training.evidence import gather_evidence
from zoo.training.finishing import Kept, finish, keep_model, kept_model
from zoo.training.members import train_from_members
from zoo.training.reading import announce, dataset_for, source_for
from zoo.training.requesting import Job, folder_for, requested_recipe
from zoo.training.resuming import as_begun, begin, require_same_data, run_folder
from zoo.training.scoring import held_out_outputs, make_card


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
    verbose: bool = True,
) -> Run:
    """Train a recipe, and leave a complete run folder in `out` or under `runs/`.

    `data` is a name, a path or `(x, y)`. `overrides` are recipe keys, as for `--set`. `callbacks` are Keras
    callbacks. `workers` and `scheduler` say where an ensemble's members are trained.

        run = zoo.train("mnist_fast", seed=1, overrides={"fit.epochs": 3})
    """

    job = Job(
        arrays=None if isinstance(data, str | Path) else data,
        callbacks=list(callbacks or ()),
        out=folder_for(recipe, out, resume),
        resume=resume,
        workers=workers,
        scheduler=scheduler,
    )
    with verbosity(verbose):
        run = run_recipe(requested_recipe(recipe, data, target, overrides, seed), job)
        for line in (f"{run.card.name}: {run.card.headline}", *run.card.remarks):
            say(line)
    return run


def run_recipe(recipe: Recipe, job: Job) -> Run:
    """Recipe, data, model, stages, scores, files. A resumed run passes through the same steps."""
    began, is_member = time.monotonic(), job.shared_data is not None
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
            dataset = job.shared_data or dataset_for(recipe, source_for(recipe, job.arrays, on_free_core=drawing.load))
            require_same_data(folder, dataset)
            announce(dataset)
            if not is_member:
                drawing.load()
            recipe, choices = settled(recipe, dataset)
            dataset = begin(folder, recipe, dataset, choices)

            if traits_of(recipe.model).get("member"):
                trained = train_from_members(recipe, dataset, folder, job, run_recipe)
            else:
                from zoo.training.trainer import Trainer  # It loads Keras, which a mistake should not have to wait for.

                trainer = Trainer(recipe, dataset, job.callbacks, folder)
                say(f"Model: {recipe.model['builder']}, {trainer.model.count_params():,} parameters.")
                trained = trainer.run()

            with interrupts.deferred(trained.save):
                outputs = held_out_outputs(trained, dataset)
                card = make_card(recipe, dataset, trained, outputs)
                evidence = gather_evidence(recipe, dataset, trained, card, outputs)
            card.seconds = round(time.monotonic() - began, 2)
            remember(folder, dataset, list(outputs))
            kept = Kept(trained.model, card, evidence)
            keep_model(folder, kept, trained.record.history)
        finish(folder, kept, None if is_member else drawing)
    return Run(folder)
