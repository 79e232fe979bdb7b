"""`zoo train` and `zoo rate`."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from zoo._utils.console import quoted
from zoo._utils.names import MASTER, REPORT
from zoo.cli import common

if TYPE_CHECKING:
    from zoo.runs.run import Run


def print_result(run: Run) -> None:
    from zoo.formats.writers import RUN_FORMATS
    from zoo.runs.folder import resume_command

    card = run.card
    folder = str(run.path.relative_to(Path.cwd()) if run.path.is_relative_to(Path.cwd()) else run.path)
    results = "; ".join(f"{split} {result}" for split, result in reversed(card.headlines.items()))
    print(f"{card.name}: {results or card.headline} ({card.seconds:.1f} s)")
    for remark in card.remarks:
        print(remark)
    files = [form.file for form in RUN_FORMATS.values() if form.file not in card.missing]
    print(f"Saved in {folder}: {', '.join(files)}")

    if card.missing:
        print(f"If a missing file failed for a passing cause, such as a full disk: {resume_command(folder)}")
    if REPORT not in card.missing:
        print(f"Report:   {folder}{os.sep}{REPORT}")
    print(f"Predict:  zoo predict {quoted(folder)} INPUT...")
    in_python = json.dumps(Path(folder).as_posix(), ensure_ascii=False)
    print(f'Load:     zoo.load({in_python}), or keras.saving.load_model({in_python[:-1]}/{MASTER}")')


def train(
    recipe: common.RecipeName,
    data: common.Data = None,
    target: common.Target = None,
    sets: common.Sets = None,
    seed: common.Seed = None,
    out: common.Out = None,
    resume: common.Resume = False,
    plugin: common.Plugins = None,
    workers: common.Workers = None,
    scheduler: common.Scheduler = None,
    folds: Annotated[
        int | None, typer.Option(min=2, metavar="K", help="Score by cross-validation, then train on everything.")
    ] = None,
    devices: Annotated[str | None, typer.Option(metavar="N|all", help="Share each batch among so many GPUs.")] = None,
) -> None:
    """Train a recipe, and save the model with its report."""
    from zoo.training.requesting import Job, folder_for, requested_recipe

    with common.resumable(plugin):
        common.import_plugins(plugin)
        sets = [*(sets or ()), *([f"data.folds={folds}"] if folds else [])]
        chosen = requested_recipe(recipe, data, target or None, sets, seed)
        job = Job(out=folder_for(recipe, out, resume), resume=resume, workers=workers, scheduler=scheduler)
        from zoo.api import run_on_devices

        run = run_on_devices(chosen, job, devices)
    if run:
        print_result(run)


def rate(
    recipe: common.RecipeName,
    data: common.Data = None,
    target: common.Target = None,
    sets: common.Sets = None,
    seed: common.Seed = None,
    plugin: common.Plugins = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: range_test.png.")] = None,
) -> None:
    """Run the learning-rate range test, plot it, and suggest a rate."""
    from zoo._utils.files import free_name
    from zoo.training.requesting import requested_recipe

    common.import_plugins(plugin)
    chosen = requested_recipe(recipe, data, target or None, sets, seed)
    path = free_name(output, "range_test.png")

    from zoo.report import plots
    from zoo.report.canvas import write_figure
    from zoo.training.range_test import range_test
    from zoo.training.reading import dataset_for, source_for
    from zoo.training.trainer import Trainer

    test = range_test(Trainer(chosen, dataset_for(chosen, source_for(chosen))).stage(0))
    write_figure(plots.range_test(test), path, new=True)
    print(f"Suggested: --set fit.learning_rate={test.chosen:g}\nPlot: {path}")
