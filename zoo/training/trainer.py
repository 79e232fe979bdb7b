"""Taking a model through a recipe's stages, with checkpoints if there is a folder for them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from zoo._utils import interrupts
from zoo._utils.console import say
from zoo._utils.libraries import keras, seeded, stock_settings
from zoo._utils.names import WORK
from zoo.config.fit import Fit
from zoo.config.recipe import Recipe
from zoo.config.registry import traits_of
from zoo.data.examples import Dataset
from zoo.engine.backends.chosen import backend
from zoo.engine.callbacks import EarlyStopping, NoWorse
from zoo.engine.engine_state import restore, state_of
from zoo.engine.loop import Engine
from zoo.engine.recipe_scores import RecipeScores
from zoo.engine.strategy import uses_bfloat16
from zoo.engine.team import ALONE, Team
from zoo.errors import Diverged, ZooError
from zoo.models.building import build_model
from zoo.models.hooks import Finisher, hooks_of, settled
from zoo.runs.checkpoints import Checkpoints
from zoo.runs.evidence import RangeTest
from zoo.surgery.freezing import freeze
from zoo.surgery.graph import each_once, leaf_layers
from zoo.tasks import task_of
from zoo.training.calibrating import calibrate
from zoo.training.checks import check_model
from zoo.training.progress import progress
from zoo.training.range_test import range_test
from zoo.training.solving import Solution, is_solvable, solve
from zoo.training.stage import Stage, batch_size_of
from zoo.training.teaching import lesson, teachers_recipe
from zoo.training.trained import Record, Trained


class Trainer:
    @stock_settings()
    def __init__(
        self,
        recipe: Recipe,
        dataset: Dataset,
        callbacks: Sequence[Any] = (),
        folder: Path | None = None,
        team: Team = ALONE,
    ) -> None:
        """With a run `folder`, it keeps checkpoints and logs there. In a `team`, only the chief has one."""
        if traits_of(recipe.model).get("member"):
            raise ZooError("an ensemble is made of runs, so only zoo train can fit one. Use its members' recipe here.")
        recipe, notes = settled(recipe, dataset)
        self._given, prepared = dataset, hooks_of(recipe.model).prepare(recipe, dataset)
        notes, dataset = [*notes, *prepared.notes[len(dataset.notes) :]], prepared
        self.recipe, self.dataset, self.callbacks, self.folder = recipe, dataset, callbacks, folder
        self.team = team
        self.task, self.record = task_of(dataset.outcome), Record(notes=notes)
        self._checkpoints = Checkpoints(folder / WORK, recipe.checkpoint_seconds) if folder else None
        with seeded(recipe.seed):
            self.model = build_model(recipe.model, dataset.spec)
        hooks_of(recipe.model).adapt(self.model, recipe, dataset)
        self._as_built = [(layer, layer.trainable) for layer in leaf_layers(self.model)]
        self._exercises = self.task.exercises(self.model, dataset, recipe.fits, recipe.seed)
        self._solution: Solution | None = None
        self._engine: Engine[RecipeScores] | None = None
        self._resumed: dict[str, Any] | None = None
        check_model(self.model, dataset, max(batch_size_of(fit, len(dataset.train)) for fit in recipe.fits))
        for index in range(len(recipe.fits)):
            self.stage(index).check()

    @property
    def _variables(self) -> list[Any]:
        models = self.model, *(exercise.model for exercise in self._exercises)
        return each_once(variable for model in models for variable in model.variables)

    def stage(self, index: int) -> Stage:
        """The stage, with the model frozen as it asks."""
        self._freeze(self.recipe.fits[index])
        return Stage(
            self._exercises[index],
            (self.recipe.seed, index),
            callbacks=self.callbacks,
            is_first=index == 0,
            keep_zeros=any(earlier.prune or earlier.zero_below for earlier in self.recipe.fits[:index]),
            log_folder=self.folder / "tensorboard" / f"stage{index + 1}" if self.folder else None,
        )

    def _freeze(self, fit: Fit) -> None:
        for layer, trainable in self._as_built:
            layer.trainable = trainable or (fit.train_batch_norm and isinstance(layer, keras.layers.BatchNormalization))
        if fit.freeze:
            freeze(self.model, fit.freeze)

    def _state(self) -> dict[str, Any]:
        engine = state_of(self._engine) if self._engine else self._resumed
        variables = [variable.numpy() for variable in self._variables]
        return {"record": self.record.model_dump(), "variables": variables, "engine": engine}

    def _restore(self, state: dict[str, Any]) -> None:
        self.record, self._resumed = Record(**state["record"]), state["engine"]
        for variable, value in zip(self._variables, state["variables"], strict=True):
            variable.assign(value)
        step = self._resumed["step"] if self._resumed else 0
        say(f"Going on from stage {self.record.stages_done + 1}, step {step:,}.")

    @stock_settings()
    def run(self, may_use_validation: bool = False) -> Trained:
        """With `may_use_validation`, what can be is fitted to those examples too, once they have validated it."""
        given, dataset = self._given, self.task.weighted(self.dataset, self.recipe.fits[-1])
        is_whole = given.is_split_at_random and len(dataset.validation) == len(given.validation)
        may_finish_on_it = (may_use_validation and is_whole) or not len(given.validation)
        finish = hooks_of(self.recipe.model).finisher(self.model, self.recipe, dataset, may_finish_on_it)
        self.run_stages(may_use_validation)
        return self._finished(dataset, finish)

    @stock_settings()
    def run_stages(self, may_use_validation: bool) -> None:
        """The part of a run that a team does together."""
        for index, fit in enumerate(self.recipe.fits):
            if fit.teacher:
                teacher = Trainer(teachers_recipe(self.recipe, fit), self.dataset).run()
                self.record.notes += [f"The teacher: {note}" for note in teacher.record.notes[:1]]
                self._exercises[index] = lesson(self.stage(index), teacher)
        if state := self.team.from_chief(self._checkpoints and self._checkpoints.latest()):
            self._restore(state)
        with interrupts.deferred(self.save), backend.repeatable():
            while self.record.stages_done < len(self._exercises):
                self._run_stage(self.record.stages_done, may_use_validation)
            if not self.record.calibrated:
                self.task.set_last_layer(self.model, self.dataset, self._exercises[-1])
                self.record.calibrated = True
        self._freeze(self.recipe.fits[-1])
        if not all(np.isfinite(weight).all() for weight in self.model.get_weights()):
            raise Diverged("the weights became NaN or infinite in the last step. Try a lower fit.learning_rate.")

    def _finished(self, dataset: Dataset, finish: Finisher) -> Trained:
        """What follows from the weights is worked out again on resuming, so the checkpoint is from before it."""
        recipe, solution = self.recipe, self._solution
        half = uses_bfloat16(recipe.fits[-1].precision)
        if solution and solution.dataset:  # No checkpoint holds left-out outputs. It is solved again, which is quick.
            return Trained(self.model, self.record, half=half, dataset=solution.dataset, left_out=solution.left_out)
        save = partial(self._checkpoints.save, self._state()) if self._checkpoints else lambda: None
        with interrupts.deferred(save):
            done = finish()
            is_wanted = recipe.calibrate and not solution
            factor = calibrate(done.model, dataset.validation, self.task, done.left_out) if is_wanted else 1
        self.model, record = done.model, self.record.model_copy(update={"notes": [*self.record.notes, *done.notes]})
        trained = Trained(done.model, record, save=save, tuning=dataset.validation, half=half)
        if done.left_out is None:
            return trained
        left_out = self.task.unlinked(factor * done.left_out).astype(np.float32)
        return replace(trained, dataset=self._given.with_validation_seen(), left_out=left_out)

    def save(self) -> None:
        if self._checkpoints and not (self._solution and self._solution.dataset):
            self._checkpoints.save(self._state())

    def _rate(self, stage: Stage, name: str) -> float:
        if stage.fit.learning_rate != "auto":
            return stage.fit.learning_rate
        if name not in self.record.range_tests:
            found = self.team.from_chief(range_test(stage).model_dump() if self.team.is_chief else None)
            self.record.range_tests[name] = test = RangeTest(**found)
            self._note(name, f"The range test chose the learning rate {test.chosen:g}.")
        return self.record.range_tests[name].chosen

    def _note(self, stage_name: str, text: str) -> None:
        self.record.notes.append(f"Stage {stage_name}: {text}" if len(self.recipe.fits) > 1 else text)

    def _run_stage(self, index: int, may_use_validation: bool) -> None:
        stage = self.stage(index)
        name = stage.fit.name or str(index + 1)
        if is_solvable(stage):
            self._solution = solve(stage, may_use_validation and len(self._exercises) == 1)
            self._add_history(name, [{"epoch": 1, "step": 1, **self._solution.row}], [])
            self.record.notes.append(f"{self._solution.account} To train by steps instead, set fit.epochs.")
            self.record.stages_done += 1
            return
        engine = stage.engine(self._rate(stage, f"{index + 1}"), self.team)
        engine.begin()
        if self._resumed:
            restore(engine, self._resumed)
        self._engine, title = engine, f"stage {name}  " if len(self.recipe.fits) > 1 else ""
        with progress(title, stage.steps, engine.epochs, engine.step) as update:

            def between_chunks() -> None:
                update(engine.step, engine.scores.tally.history)
                if self._checkpoints:
                    self._checkpoints.save_if_due(self._state)

            engine.run(between_chunks)
        for weight in self.model.trainable_weights if stage.fit.zero_below else ():
            if len(weight.shape) > 1:
                weight.assign(np.where(np.abs(values := weight.numpy()) < stage.fit.zero_below, 0, values))
        self._close_stage(engine, name, stage.steps_per_epoch)

    def _add_history(self, name: str, rows: list[dict[str, float]], curve: list[list[float]]) -> None:
        record = self.record
        epochs, steps = (record.history[-1]["epoch"], record.history[-1]["step"]) if record.history else (0, 0)
        for row in rows:
            record.history.append(
                {"epoch": 0, "stage": name} | row | {"epoch": epochs + row["epoch"], "step": steps + row["step"]}
            )
        record.curve += [[steps + step, *rest] for step, *rest in curve]

    def _close_stage(self, engine: Engine[RecipeScores], name: str, steps_per_epoch: int) -> None:
        self._add_history(name, engine.scores.tally.history, engine.scores.tally.curve)
        for callback in engine.callbacks:
            if isinstance(callback, EarlyStopping) and callback.best_weights and callback.best_step < engine.step:
                epoch = -(-callback.best_step // steps_per_epoch)
                best = f"{callback.rule.monitor} {callback.sign * callback.best:.4g}"
                self._note(name, f"Kept the best weights: epoch {epoch}, step {callback.best_step:,}, {best}.")
            if isinstance(callback, NoWorse) and callback.went_back:
                changes = (
                    f"{key} from {value:.4g} to {callback.after.get(key, np.nan):.4g}"
                    for key, value in callback.before.items()
                )
                self._note(name, f"It took the validation {', '.join(changes)}, so it is undone.")
        self.record.stages_done += 1
        self._engine = self._resumed = None


def first_model(recipe: Recipe, dataset: Dataset) -> keras.Model:
    """The model as its first stage would find it."""
    if traits_of(recipe.model).get("member"):
        return build_model(recipe.model, dataset.spec)
    return Trainer(recipe, dataset).stage(0).model
