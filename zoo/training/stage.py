"""Putting an engine together for one stage of a recipe."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from zoo._utils.libraries import keras
from zoo.config import registry
from zoo.config.fit import Fit
from zoo.data.examples import Examples
from zoo.engine.augment import Augmenter
from zoo.engine.batches import Batches
from zoo.engine.callbacks import NoWorse, watches_batches
from zoo.engine.evaluation import Evaluator
from zoo.engine.feature_cache import features_of, fixed_part
from zoo.engine.forward import Forward, GraphForward
from zoo.engine.frozen import frozen_backbone
from zoo.engine.learner import Learner
from zoo.engine.loop import Engine
from zoo.engine.optimizers import make_optimizer, make_optimizers
from zoo.engine.parts import Parts
from zoo.engine.passes import forward_of, graph_forward
from zoo.engine.recipe_loss import RecipeLoss
from zoo.engine.recipe_scores import RecipeScores
from zoo.engine.schedules import Rates, follows_the_step
from zoo.engine.step import TrainingStep
from zoo.engine.stepper import Stepper
from zoo.engine.strategy import strategy_for, uses_bfloat16
from zoo.engine.team import ALONE, Team
from zoo.errors import ZooError, import_extra
from zoo.runs.card import Scores
from zoo.surgery.blocks import anatomy_of
from zoo.tasks import task_of
from zoo.tasks.base import Exercise
from zoo.training.stage_callbacks import recipes_callbacks, users_callbacks

_OUTPUTS_A_CHUNK, _ENTRIES_A_CHUNK = 2**18, 2**20


def batch_size_of(fit: Fit, examples: int) -> int:
    automatic = 2 ** int(np.clip(math.log2(max(examples / 32, 1)), 5, 10))
    return min(automatic if fit.batch_size == "auto" else fit.batch_size, examples)


def steps_of(fit: Fit, examples: int) -> int:
    per_epoch = math.ceil(examples / batch_size_of(fit, examples))
    epochs = max(3, math.ceil(fit.auto_steps / per_epoch)) if fit.epochs == "auto" else fit.epochs
    return fit.steps or epochs * per_epoch


@dataclass
class Stage:
    exercise: Exercise
    seed: tuple[int, ...]
    _: KW_ONLY
    callbacks: Sequence[keras.callbacks.Callback] = ()
    keep_zeros: bool = False
    """An earlier stage pruned the model."""
    is_first: bool = True
    log_folder: Path | None = None

    def __post_init__(self) -> None:
        self.model, self.dataset, self.fit = self.exercise.model, self.exercise.dataset, self.exercise.fit
        self.task = task_of(self.dataset.outcome)
        self.dataset = self.task.weighted(self.dataset, self.fit)
        self.batch_size = batch_size_of(self.fit, len(self.dataset.train))
        self.steps_per_epoch = math.ceil(len(self.dataset.train) / self.batch_size)
        self.steps = steps_of(self.fit, len(self.dataset.train))
        if self.fit.average_weights == "auto":
            # One that remembers for longer than the stage would be its first weights.
            momentum = min(0.98, max(1 - 3 / self.steps, 0.01))
            self.fit = self.fit.model_copy(update={"average_weights": momentum})

    def check(self) -> None:
        """Raise now what making the optimizer, the loss or the callbacks would raise later."""
        make_optimizer(self.fit, 0.001)
        self.task.objective(self.fit, self.dataset.spec, has_logits=True)
        users_callbacks(self.fit, self.callbacks)
        if self.fit.tensorboard:
            import_extra("tensorboard", "tensorboard")

    @cached_property
    def _forward_and_data(self) -> tuple[Forward, Examples, Examples]:
        """The part of the model that each step runs, and the training and validation examples that it takes."""
        fit, train, validation = self.fit, self.dataset.train, self.dataset.validation
        forward = forward_of(self.model, uses_bfloat16(fit.precision))
        sees_inputs_again = self.steps * self.batch_size > len(train) and not fit.augment.active
        if not (fit.cache_features and sees_inputs_again and isinstance(forward, GraphForward)):
            return forward, train, validation
        frozen = frozen_backbone(forward.graph)
        if frozen and train.rows.ndim == 1 and frozen.holds(len(train) + len(validation)):
            train, validation = (frozen.features(each, uses_bfloat16(fit.precision)) for each in (train, validation))
            return graph_forward(frozen.rest), train, validation
        if cut := fixed_part(forward.graph, len(train) + len(validation)):
            fixed, forward = (graph_forward(part, uses_bfloat16(fit.precision)) for part in forward.graph.split(cut))
            train, validation = features_of(fixed, [train, validation])
        return forward, train, validation

    def _twin(self, optimizer: keras.Optimizer) -> keras.Model:
        """Callbacks get a compiled model with the same layers, and the model itself stays uncompiled."""
        twin = keras.Model(self.model.inputs, self.model.outputs[0], name=self.model.name)
        if self.callbacks or self.fit.callbacks:
            twin.compile(optimizer, self.task.stock_loss(self.dataset.spec.outputs), jit_compile=False)
        twin.optimizer = optimizer
        return twin

    def _masks(self, variables: list[Any]) -> tuple[tuple[Any, Any], ...]:
        kernels = [each for each in variables if len(each.shape) > 1] if self.fit.prune or self.keep_zeros else []
        kept = [(kernel.numpy() != 0) | (not self.keep_zeros) for kernel in kernels]
        return tuple(zip(kernels, (keras.Variable(np.float32(each), trainable=False) for each in kept), strict=True))

    @cached_property
    def _loss(self) -> RecipeLoss:
        fit, described, forward = self.fit, self.dataset.input, self._forward_and_data[0]
        augmenter = Augmenter(fit.augment, described.shape, described.white, (*self.seed, 1))
        return RecipeLoss(
            forward=forward,
            objective=self.task.objective(fit, self.dataset.spec, has_logits=forward.logits is not None),
            penalized=[variable for variable in self.model.trainable_weights if variable.regularizer],
            augmenter=augmenter if fit.augment.active else None,
        )

    def learner(
        self, rate: float, total_steps: int, rates: Callable[[np.ndarray], np.ndarray] | None, team: Team = ALONE
    ) -> Learner:
        fit, (forward, train, _) = self.fit, self._forward_and_data
        if not (variables := list(self.model.trainable_weights)):
            raise ZooError("the model has nothing to train: every layer is frozen.")
        head = [w for step in anatomy_of(self.model).head for w in step.weights] if fit.backbone_rate != 1 else []
        optimizers = make_optimizers(fit, rate, variables, head)
        step = TrainingStep(
            loss=self._loss, parts=team.parts or Parts(), optimizers=optimizers, masks=self._masks(variables)
        )
        allows_xla = isinstance(forward, GraphForward) and not fit.augment.resamples
        strategy = strategy_for(forward, self.batch_size, total_steps, team, shards=fit.shards, allows_xla=allows_xla)
        batches = Batches(train, self.batch_size, (*self.seed, 0), team, fit.fill_last_batch)
        # A step returns its outputs, and is sent an entry for each row and column of an augmented image.
        sent = sum(self.dataset.input.shape[:2]) if fit.augment.active else 1
        examples = min(_OUTPUTS_A_CHUNK // self.dataset.spec.outputs, _ENTRIES_A_CHUNK // sent)
        capacity = min(2 ** batches.steps_per_epoch.bit_length(), max(1, examples // self.batch_size))
        return Learner(
            model=self._twin(optimizers[0][0]),
            stepper=Stepper(step, strategy, self.batch_size, capacity),
            batches=batches,
            total_steps=total_steps,
            rates=rates,
            augmenter=self._loss.augmenter,
        )

    def engine(self, rate: float, team: Team = ALONE) -> Engine[RecipeScores]:
        fit, (forward, _, validation) = self.fit, self._forward_and_data
        rates = Rates(fit.schedule, rate, self.steps_per_epoch, self.steps)
        learner = self.learner(rate, self.steps, rates if follows_the_step(fit.schedule) else None, team)
        evaluator = Evaluator(forward, self._loss.objective)
        callbacks = users_callbacks(fit, self.callbacks)
        watched = [str(getattr(callback, "monitor", "")).removeprefix("val_") for callback in callbacks]
        judge = self.exercise.judge or self.task
        known = [name for name in watched if name in (*judge.metrics, *judge.other_metrics, *registry.metrics.entries)]
        names = list(dict.fromkeys([judge.metrics[0], *fit.scored, *known]))
        score = partial(self.task.score, names=() if self.exercise.judge else names)

        def validate() -> Scores:
            if self.exercise.validate:
                return self.exercise.validate(names)
            outputs, loss = evaluator.outputs_and_loss(validation, team)
            return {"loss": loss, **self.task.score(validation.y, outputs, names)}

        can_validate = self.exercise.validate or len(validation)
        scores = RecipeScores(learner, self._loss, score, validate if can_validate else None)
        engine = Engine(learner, scores, math.ceil(self.steps / self.steps_per_epoch), team)
        engine.callbacks = [*callbacks, *recipes_callbacks(fit, engine, rate, self.log_folder)]
        if can_validate and fit.undo_if_worse and not (self.is_first or fit.prune or fit.zero_below):
            engine.callbacks.append(NoWorse(validate, names[0]))
        if any(map(watches_batches, engine.callbacks)):
            learner.stepper.capacity = 1
        return engine
