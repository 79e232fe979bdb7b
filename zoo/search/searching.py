"""A search from start to end: its folder, its table and plots, and the best recipe as an ordinary run."""

import statistics
from pathlib import Path
from typing import Any

from zoo._utils.files import write_csv, write_text
from zoo.api import run_recipe
from zoo.config.fit import higher_is_better
from zoo.config.loading import changed
from zoo.config.recipe import Recipe
from zoo.errors import Interrupted, ZooError
from zoo.parallel.placing import open_executor
from zoo.runs.claiming import claimed
from zoo.runs.folder import latest_folder, new_folder
from zoo.runs.run import Run
from zoo.search.space import Space
from zoo.search.study import MAX_TRIALS, Plan, Study, is_search
from zoo.training.requesting import Job
from zoo.training.resuming import as_begun

type Rows = list[dict[str, Any]]


def _rows(study: Study) -> Rows:
    """One for each trial, the best first."""
    sign, rows = -1 if higher_is_better(study.metric) else 1, []
    for trial in sorted(study.trials("COMPLETE", "PRUNED", "FAIL"), key=lambda trial: trial.user_attrs["loss"]):
        scores = trial.user_attrs["scores"]
        rows.append(
            {
                "trial": trial.number + 1,
                "state": {"COMPLETE": "finished", "PRUNED": "pruned", "FAIL": "failed"}[trial.state.name],
                study.metric: trial.value if trial.state.name == "COMPLETE" else None,
                "spread": statistics.stdev(scores) if len(scores) > 1 else None,
                **study.space.settings(trial.params),
                "seconds": round(trial.user_attrs["seconds"], 2),
                "error": trial.user_attrs["error"],
            }
        )
    return sorted(rows, key=lambda row: (row[study.metric] is None, sign * (row[study.metric] or 0)))


def _write_results(folder: Path, study: Study, rows: Rows) -> None:
    from zoo.report import plots
    from zoo.report.canvas import write_figure

    write_csv(folder / "trials.csv", [rows[0].keys(), *(row.values() for row in rows)])
    if finished := sorted((row for row in rows if row["state"] == "finished"), key=lambda row: row["trial"]):
        values, metric = [row[study.metric] for row in finished], study.metric
        numbers = [row["trial"] for row in finished]
        write_figure(plots.search_progress(numbers, values, metric, higher_is_better(metric)), folder / "progress.png")
        settings = {key: [row[key] for row in finished] for key in study.space.dimensions}
        write_figure(plots.search_settings(settings, values, metric), folder / "settings.png")


def _train_best(folder: Path, recipe: Recipe) -> Run:
    write_text(folder / "best.toml", recipe.toml())
    out = folder / "best"
    try:
        as_begun(out, recipe)
    except ZooError:
        out = new_folder("best", folder)  # A longer search has found a new best, and the old run stays.
    return run_recipe(recipe, Job(out=out, resume=True))


def search(
    recipe: Recipe, space: Space, plan: Plan, out: Path | None, resume: bool, workers: int | None, scheduler: str | None
) -> tuple[Path, Rows, Run]:
    study, name = Study(recipe, space, plan), f"{recipe.name}-search"
    try:
        with open_executor(workers, scheduler, jobs=plan.trials or MAX_TRIALS) as executor:
            folder = out or (latest_folder(name) if resume else None) or new_folder(name)
            with claimed(folder, resume=resume, is_ours=is_search):
                study.open(folder)
                study.run(executor)
        with claimed(folder, resume=True, is_ours=is_search):
            if not (rows := _rows(study)):
                raise ZooError("the time ran out before the first trial. Give more --seconds.")
            _write_results(folder, study, rows)
            if rows[0]["state"] != "finished":
                raise ZooError(f"every trial failed. The first: {rows[0]['error']}")
            best = changed(recipe, {key: rows[0][key] for key in space.dimensions})
            return folder, rows, _train_best(folder, best.model_copy(update={"search": {}}))
    except KeyboardInterrupt as stop:
        raise Interrupted(
            "Stopped. To go on, run the same command with --resume", getattr(stop, "signal_number", 2)
        ) from None
