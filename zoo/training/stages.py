"""Taking a model through a recipe's stages, with checkpoints if there is a folder for them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from zoo import interrupts
from zoo.backend import keras
from zoo.blocks import anatomy_of
from zoo.building import build_model, seeded
from zoo.console import say
from zoo.data.examples import Dataset
from zoo.errors import Diverged, Interrupted
from zoo.fitting.callbacks import EarlyStopping
from zoo.fitting.engine import Engine
from zoo.fitting.range_test import range_test
from zoo.fitting.stage import Stage, batch_size_of
from zoo.freezing import freeze
from zoo.graph import leaf_layers
from zoo.recipe.fit import Fit, Loss
from zoo.recipe.schema import Recipe
from zoo.runs.checkpoints import Checkpoints
from zoo.training import pairs
from zoo.training.checks import check_model
from zoo.training.choosing import centre_features, settle_choices
from zoo.training.progress import progress


@dataclass
class Record:
    """What the finished stages leave behind, beside the weights."""

    stages_done: int = 0
    calibrated: bool = False
    history: list[dict[str, Any]] = field(default_factory=list)
    curve: list[list[float]] = field(default_factory=list)
    range_tests: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Trainer:
    def __init__(
        self, recipe: Recipe, dataset: Dataset, callbacks: Sequence[Any] = (), log_folder: Path | None = None
    ) -> None:
        recipe, notes = settle_choices(recipe, dataset)
        self.recipe, self.dataset, self.callbacks, self.log_folder = recipe, dataset, callbacks, log_folder
        self.record = Record(notes=notes)
        with seeded(recipe.seed):
            self.model = build_model(recipe.model, dataset.spec)
        if recipe.model["builder"] == "transfer" and recipe.model["centre"] and recipe.model["head"] == "new":
            centre_features(self.model, recipe, dataset)
        self._as_built = [(layer, layer.trainable) for layer in leaf_layers(self.model)]
        by_cosine = [fit.loss.name == "cosine_classifier" for fit in recipe.plan]
        if any(by_cosine) and dataset.singles is None:
            self.record.notes.append("A file of pairs has no classes, so the loss is taken on the pairs themselves.")
        self._classifier = (
            pairs.cosine_classifier(self.model, dataset, recipe.seed) if any(by_cosine) and dataset.singles else None
        )
        self._variables = list(
            {id(v): v for each in (self.model, self._classifier) if each for v in each.variables}.values()
        )
        self._engine: Engine | None = None
        self._resumed: dict[str, Any] | None = None
        check_model(self.model, dataset, max(batch_size_of(fit, len(dataset.train)) for fit in recipe.plan))
        for index, fit in enumerate(recipe.plan):
            if fit.freeze:
                anatomy_of(self.model).count(fit.freeze)
            self.stage(index).check()

    def stage(self, index: int) -> Stage:
        """The stage, with the model frozen as it asks."""
        fit = self.recipe.plan[index]
        self._freeze(fit)
        pruned = any(earlier.prune or earlier.zero_below for earlier in self.recipe.plan[:index])
        logs = self.log_folder / f"stage{index + 1}" if self.log_folder else None
        stage = Stage(self.model, self.dataset, fit, (self.recipe.seed, index), self.callbacks, pruned, logs)
        if fit.loss.name != "cosine_classifier":
            return stage
        if self._classifier:
            return pairs.on_single_examples(stage, self._classifier)
        return replace(stage, fit=fit.model_copy(update={"loss": Loss()}))

    def _freeze(self, fit: Fit) -> None:
        for layer, trainable in self._as_built:
            layer.trainable = trainable or (fit.train_batch_norm and isinstance(layer, keras.layers.BatchNormalization))
        if fit.freeze:
            freeze(self.model, fit.freeze)

    def _state(self) -> dict[str, Any]:
        engine = self._engine.state() if self._engine and self._engine.started else self._resumed
        variables = [variable.numpy() for variable in self._variables]
        return {"record": asdict(self.record), "variables": variables, "engine": engine}

    def _restore(self, state: dict[str, Any]) -> None:
        self.record, self._resumed = Record(**state["record"]), state["engine"]
        for variable, value in zip(self._variables, state["variables"], strict=True):
            variable.assign(value)
        step = self._resumed["step"] if self._resumed else 0
        say(f"Going on from stage {self.record.stages_done + 1}, step {step:,}.")

    def run(self, checkpoints: Checkpoints | None = None) -> None:
        if checkpoints and (state := checkpoints.latest()):
            self._restore(state)
        try:
            with interrupts.deferred():
                while self.record.stages_done < len(self.recipe.plan):
                    self._run_stage(self.record.stages_done, checkpoints)
                if self.dataset.input.pair and not self.record.calibrated:
                    by_cosine = bool(self._classifier) and self.recipe.plan[-1].loss.name == "cosine_classifier"
                    pairs.set_threshold(self.model, self.dataset, by_cosine)
                    self.record.calibrated = True
        except Interrupted:
            self.save(checkpoints)
            raise
        self._freeze(self.recipe.plan[-1])
        if not all(np.isfinite(weight).all() for weight in self.model.get_weights()):
            raise Diverged("the weights became NaN or infinite in the last step. Try a lower fit.learning_rate.")

    def save(self, checkpoints: Checkpoints | None) -> None:
        if checkpoints:
            checkpoints.save(self._state())

    def _rate(self, stage: Stage, name: str) -> float:
        if stage.fit.learning_rate != "auto":
            return stage.fit.learning_rate
        if name not in self.record.range_tests:
            self.record.range_tests[name] = asdict(test := range_test(stage))
            self._note(name, f"The range test chose the learning rate {test.chosen:g}.")
        return self.record.range_tests[name]["chosen"]

    def _note(self, stage_name: str, text: str) -> None:
        self.record.notes.append(f"Stage {stage_name}: {text}" if self.recipe.stages else text)

    def _run_stage(self, index: int, checkpoints: Checkpoints | None) -> None:
        stage = self.stage(index)
        name = stage.fit.name or str(index + 1)
        engine = self._engine = stage.engine(self._rate(stage, f"{index + 1}"))
        total, per_epoch = engine.learner.total_steps, engine.learner.batches.steps_per_epoch
        title = f"stage {name}  " if self.recipe.stages else ""
        with progress(title, total, -(-total // per_epoch), self._resumed["step"] if self._resumed else 0) as update:

            def between_chunks(engine: Engine) -> None:
                update(engine.step, engine.tally.history)
                if checkpoints:
                    checkpoints.save_if_due(self._state)

            engine.run(between_chunks, self._resumed)
        for weight in self.model.trainable_weights if stage.fit.zero_below else ():
            if len(weight.shape) > 1:
                weight.assign(np.where(np.abs(values := weight.numpy()) < stage.fit.zero_below, 0, values))
        self._close_stage(engine, name)

    def _close_stage(self, engine: Engine, name: str) -> None:
        record = self.record
        epochs, steps = (record.history[-1]["epoch"], record.history[-1]["step"]) if record.history else (0, 0)
        for row in engine.tally.history:
            record.history.append(
                {"epoch": 0, "stage": name} | row | {"epoch": epochs + row["epoch"], "step": steps + row["step"]}
            )
        record.curve += [[steps + step, *rest] for step, *rest in engine.tally.curve]
        for callback in engine.callbacks:
            if isinstance(callback, EarlyStopping) and callback.best_weights and callback.best_step < engine.step:
                epoch = -(-callback.best_step // engine.learner.batches.steps_per_epoch)
                best = f"{callback.rule.monitor} {callback.sign * callback.best:.4g}"
                self._note(name, f"Kept the best weights: epoch {epoch}, step {callback.best_step:,}, {best}.")
        record.stages_done += 1
        self._engine = self._resumed = None
