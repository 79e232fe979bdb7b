"""`zoo.train(...)`, and `python -m zoo.train`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from zoo.run import Run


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
    from zoo.console import verbosity
    from zoo.search.launching import launch, requested_recipe

    arrays = None if isinstance(data, str | Path) else data
    chosen = requested_recipe(recipe, data, target, overrides, seed)
    with verbosity(verbose):
        if out is None and resume and Path(recipe).is_dir():
            out = recipe
        folder = None if out is None else Path(out).expanduser()
        return launch(chosen, arrays, list(callbacks or ()), folder, resume, workers, scheduler)
