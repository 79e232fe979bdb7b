"""`zoo search`."""

from typing import Annotated, Any

import typer

from zoo.cli import common
from zoo.cli.training import print_result
from zoo.errors import unknown

SAMPLERS = ("tpe", "random", "grid")
Spaces = Annotated[
    list[str] | None,
    typer.Option("--space", metavar="KEY=VALUES", help="LOW:HIGH, LOW:HIGH:log, or choices. Default: the recipe's."),
]


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def search(
    recipe: common.RecipeName,
    spaces: Spaces = None,
    trials: Annotated[int | None, typer.Option(min=1, metavar="N", help="Default: 20, or the whole grid.")] = None,
    seconds: Annotated[float | None, typer.Option(min=1, metavar="S", help="Start no trial after this long.")] = None,
    sampler: Annotated[str, typer.Option(metavar="|".join(SAMPLERS), help="How settings are proposed.")] = "tpe",
    folds: Annotated[int | None, typer.Option(min=2, metavar="K", help="Cross-validate each trial.")] = None,
    seeds: Annotated[int, typer.Option(min=1, metavar="N", help="Fit each trial with this many seeds.")] = 1,
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="Default: accuracy, or rmse.")] = None,
    prune: Annotated[bool, typer.Option(help="Stop trials that fall behind the median.")] = True,
    data: common.Data = None,
    target: common.Target = None,
    sets: common.Sets = None,
    seed: common.Seed = None,
    out: common.Out = None,
    resume: common.Resume = False,
    plugin: common.Plugins = None,
    workers: common.Workers = None,
    scheduler: common.Scheduler = None,
) -> None:
    """Search for better settings on validation data, and train the best."""
    from zoo.config.loading import changed
    from zoo.search.space import space_of
    from zoo.training.requesting import requested_recipe

    if sampler not in SAMPLERS:
        raise unknown("sampler", sampler, SAMPLERS, list_all=True)
    with common.resumable(None):
        common.import_plugins(plugin)
        chosen = requested_recipe(recipe, data, target or None, sets, seed)
        space = space_of(chosen, spaces or ())
        changed(chosen, {"fit.metrics": metric or []})

        from zoo.search import searching
        from zoo.search.study import Plan

        plan = Plan(trials, seconds, sampler, folds, seeds, metric, prune)  # type: ignore[arg-type]
        folder, rows, run = searching.search(chosen, space, plan, out, resume, workers, scheduler)
    columns = [name for name in rows[0] if name != "error" and any(row[name] is not None for row in rows)]
    common.print_table(columns, ([_cell(row[name]) for name in columns] for row in rows[:10]))
    print(f"All {len(rows)} trials: {folder / 'trials.csv'}. The best recipe: {folder / 'best.toml'}")
    print_result(run)
