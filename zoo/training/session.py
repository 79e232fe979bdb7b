"""A run's life in its folder: claim it, read the data, get a model, write the files."""

from __future__ import annotations

import shlex
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from zoo import interrupts
from zoo.backend import keras
from zoo.console import say
from zoo.data.examples import Dataset
from zoo.data.named import NAMED
from zoo.errors import Interrupted, ZooError
from zoo.names import CARD, RECIPE, WORK
from zoo.recipe.schema import Recipe
from zoo.report.drawing import Drawing
from zoo.run import Run
from zoo.runs.card import Card, read_card
from zoo.runs.checkpoints import Checkpoints
from zoo.runs.folder import claimed, latest_folder, new_folder
from zoo.training.finishing import finish, keep_model, kept_model, write_left_out
from zoo.training.reading import announce
from zoo.training.resuming import begin, require_same_recipe


@dataclass
class Trained:
    model: keras.Model
    card: Card
    evidence: dict[str, Any]
    history: list[dict[str, Any]] = field(default_factory=list)


Maker = Callable[[Recipe, Dataset, Path], Trained]


def train_stages(recipe: Recipe, dataset: Dataset, folder: Path, callbacks: Sequence[Any] = ()) -> Trained:
    """The usual way to get a model. An ensemble has another."""
    from zoo.training import pairs
    from zoo.training.evidence import gather_evidence
    from zoo.training.scoring import held_out_outputs, make_card
    from zoo.training.stages import Trainer

    trainer = Trainer(recipe, dataset, callbacks, folder / "tensorboard")
    checkpoints = Checkpoints(folder / WORK, recipe.checkpoint_seconds)
    say(f"Model: {recipe.model['builder']}, {trainer.model.count_params():,} parameters.")
    trainer.run(checkpoints)
    try:
        with interrupts.deferred():
            outputs = held_out_outputs(trainer.model, dataset)
            card = make_card(recipe, dataset, trainer.model, outputs, trainer.record.notes)
            evidence = gather_evidence(recipe, dataset, card, outputs)
            if recipe.model["builder"] == "two_tower":
                card.similarity = pairs.similarity_of(trainer.model, recipe.model)
                evidence |= pairs.embedding_evidence(trainer.model, dataset)
    except Interrupted:
        trainer.save(checkpoints)
        raise
    evidence |= {"curve": trainer.record.curve, "range_tests": trainer.record.range_tests}
    return Trained(trainer.model, card, evidence, trainer.record.history)


@contextmanager
def _run_folder(name: str, out: Path | None, resume: bool, wait: float) -> Iterator[Path]:
    """A claimed folder. If a mistake ends a new run before it has anything to keep, the folder goes too."""
    existed = out is not None and out.exists()
    folder = out or new_folder(name)
    with claimed(folder, resume=resume, wait=wait):
        is_new = not (folder / RECIPE).exists()
        try:
            yield folder
        except ZooError:
            if is_new and not any(folder.rglob("*.npz")) and not any(folder.rglob(CARD)):
                for path in [path for path in folder.iterdir() if path.name != ".lock"] if existed else [folder]:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
            raise
        except KeyboardInterrupt as stop:
            if not (folder / RECIPE).exists():
                raise
            quoted = shlex.quote(str(folder))
            command = f"zoo train {quoted} --out {quoted} --resume"
            raise Interrupted(f"Stopped. To go on, run: {command}", getattr(stop, "signal_number", 2)) from None


def run_recipe(
    recipe: Recipe,
    read: Callable[[], Dataset],
    make: Maker,
    out: Path | None = None,
    *,
    resume: bool = False,
    part: bool = False,
) -> Run:
    """A `part` of a larger run, such as an ensemble's member, gets no exports and no report."""
    began = time.monotonic()
    out = out or (latest_folder(recipe.name) if resume else None)
    if resume and out:
        require_same_recipe(out, recipe)
        if (out / CARD).is_file() and not (out / WORK).is_dir():
            say(f"{out} is finished already, so there is nothing to resume.")
            return Run(out)
    # A killed run's workers need a moment to notice, and to let go of their folders.
    with _run_folder(recipe.name, out, resume, 5 if part else 0) as folder, ExitStack() as stack:
        if (folder / CARD).is_file() and not read_card(folder / CARD).missing:
            shutil.rmtree(folder / WORK)
            return Run(folder)
        master = kept_model(folder)
        dataset = None if master or recipe.data.source in NAMED else read()
        # Reading a user's files keeps all cores busy. Loading Keras, which comes next, leaves one for this.
        drawing = None if part else stack.enter_context(Drawing())
        if master is None:
            dataset = dataset or read()
            begin(folder, recipe, dataset.facts["fingerprint"])
            announce(dataset)
            write_left_out(folder, dataset.left_out)
            trained = make(recipe, dataset, folder)
            trained.card.seconds = round(time.monotonic() - began, 2)
            master = keep_model(folder, trained.model, trained.card, trained.history, trained.evidence)
        finish(folder, master, drawing)
    return Run(folder)
