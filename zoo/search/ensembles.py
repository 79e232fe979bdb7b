"""Training an ensemble: several runs, and then a builder."""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zoo.artifacts.opening import load
from zoo.console import say, verbosity
from zoo.data.examples import Dataset
from zoo.data.named import NAMED
from zoo.errors import ZooError, listing
from zoo.files import atomic
from zoo.models.ensemble import combined
from zoo.names import CARD
from zoo.recipe.loading import recorded_data
from zoo.recipe.schema import Recipe
from zoo.run import Run
from zoo.search.executors import Executor
from zoo.search.placing import open_executor
from zoo.training.session import Trained, run_recipe, train_stages


def with_members_data(recipe: Recipe) -> Recipe:
    """Check the members. An ensemble of finished runs is scored on the first one's splits."""
    runs = [Run(name) for name in recipe.model["runs"]]
    if not runs:
        if "member" not in recipe.model:
            raise ZooError(
                "an ensemble needs model.recipe, the members' recipe, or model.runs, a list of finished runs."
            )
        return recipe
    if len(runs) < 2:
        raise ZooError("model.runs needs at least two runs.")
    first = runs[0].card
    for run in runs[1:]:
        if (run.card.task, run.card.classes) != (first.task, first.classes):
            theirs, ours = (listing(card.classes, 12) or card.task for card in (run.card, first))
            raise ZooError(f"the members' classes differ: {run.path} has {theirs}, but {runs[0].path} has {ours}.")
        if run.card.input != first.input:
            shapes = f"{run.card.input.shape} and {first.input.shape}"
            raise ZooError(
                f"the members' inputs differ in shape or preparation: {run.path} and {runs[0].path} take {shapes}."
            )
    data = recorded_data(runs[0].path)
    if data.source not in NAMED and recipe.data.source is None:
        raise ZooError("give --data, the data that the members were trained on, to score the ensemble.")
    source = data.source if data.source in NAMED else recipe.data.source
    return recipe.model_copy(update={"data": data.model_copy(update={"source": source})})


def member_recipe(recipe: Recipe, number: int) -> Recipe:
    """Members differ in their seeds, but share the splits, so that none trains on what the whole is scored on."""
    return recipe.model_copy(
        update={
            "name": f"{recipe.name}_member{number}",
            "seed": (recipe.seed * recipe.model["members"] + number - 1) % 2**32,
            "model": recipe.model["member"],
            "data": recipe.data.model_copy(update={"seed": recipe.split_seed}),
        }
    )


def train_member(dataset: Dataset, recipe: Recipe, folder: Path | None, callbacks: Sequence[Any]) -> dict[str, bytes]:
    """Train in `folder`. A worker on another machine gets none, and sends the files back."""
    with tempfile.TemporaryDirectory() as scratch:
        run = run_recipe(
            recipe,
            lambda: dataset,
            functools.partial(train_stages, callbacks=callbacks),
            folder or Path(scratch),
            resume=True,
            part=True,
        )
        return {} if folder else {path.name: path.read_bytes() for path in run.path.iterdir() if path.is_file()}


def _train_members(
    recipe: Recipe, dataset: Dataset, folder: Path, callbacks: Sequence[Any], executor: Executor
) -> list[Run]:
    folders = [folder.absolute() / "members" / str(number + 1) for number in range(recipe.model["members"])]
    shared = executor.share(dataset)
    jobs = {
        executor.submit(
            train_member,
            shared,
            member_recipe(recipe, number),
            path if executor.shares_disk else None,
            callbacks,
        ): path
        for number, path in enumerate(folders, 1)
        if executor.shares_disk or not (path / CARD).exists()
    }
    while jobs:
        for job in executor.wait(list(jobs)):
            path = jobs.pop(job)
            if files := job.result():
                with atomic(path) as scratch:
                    scratch.mkdir()
                    for name, content in files.items():
                        (scratch / Path(name).name).write_bytes(content)
            say(f"Member {path.name} of {len(folders)}: {Run(path).card.headline}")
    return [Run(path) for path in folders]


def _unfair_splits(dataset: Dataset, runs: list[Run]) -> list[str]:
    """The splits that some member may have trained on, because it split the same data another way."""
    same_data = [run.card.data for run in runs if run.card.data.get("fingerprint") == dataset.facts["fingerprint"]]
    return [
        name
        for name, rows in dataset.facts["splits"].items()
        if any(data["splits"][name] != rows for data in same_data)
    ]


def train_ensemble(
    recipe: Recipe,
    dataset: Dataset,
    folder: Path,
    callbacks: Sequence[Any],
    workers: int | None,
    scheduler: str | None,
) -> Trained:
    from zoo.training.evidence import gather_evidence
    from zoo.training.scoring import held_out_outputs, make_card

    runs = [Run(name) for name in recipe.model["runs"]]
    if runs and (dataset.input.shape, dataset.outcome.classes) != (
        runs[0].card.input.shape,
        runs[0].card.classes,
    ):
        raise ZooError(f"{dataset.facts['source']} has other classes or inputs than the members.")
    if not runs:
        # A caller's callback objects must be called in the caller's process.
        with open_executor(1 if callbacks else workers, scheduler, jobs=recipe.model["members"]) as executor:
            runs = _train_members(recipe, dataset, folder, callbacks, executor)
    with verbosity(False):
        model = combined([load(run.path) for run in runs], dataset.spec, recipe.model["combine"])
    unfair = _unfair_splits(dataset, runs)
    outputs = {name: values for name, values in held_out_outputs(model, dataset).items() if name not in unfair}
    notes = [
        f"There is no {name} score, because the members did not all hold out the same examples." for name in unfair
    ]
    card = make_card(recipe, dataset, model, outputs, notes)
    names = [f"{number}: {run.card.name}, seed {run.card.seed}" for number, run in enumerate(runs, 1)]
    card.members = [{"name": name, "metrics": run.metrics} for name, run in zip(names, runs, strict=True)]
    histories = {f"member {number}": run.history for number, run in enumerate(runs, 1) if run.history}
    evidence = gather_evidence(recipe, dataset, card, outputs) | {"member_histories": histories}
    return Trained(model, card, evidence, [row | {"member": name} for name, rows in histories.items() for row in rows])
