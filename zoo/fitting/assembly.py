"""Putting an engine together for a user's model."""

import sys
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from zoo._utils.libraries import keras
from zoo.engine.backends.chosen import backend
from zoo.engine.batches import Chunk
from zoo.engine.callbacks import watches_batches
from zoo.engine.forward import GraphForward
from zoo.engine.learner import Learner
from zoo.engine.loop import Engine
from zoo.engine.parts import Parts
from zoo.engine.step import ScoringStep, TrainingStep
from zoo.engine.stepper import Stepper
from zoo.engine.strategy import strategy_for
from zoo.engine.team import Team
from zoo.fitting.careful_stepper import CarefulStepper
from zoo.fitting.compiled_loss import CompiledLoss, forward_for
from zoo.fitting.feeds import ArrayFeed, UserFeed
from zoo.fitting.frozen_base import Features, frozen_base
from zoo.fitting.keras_scores import TEST_HOOKS, KerasScores
from zoo.fitting.limits import NotForTheEngine
from zoo.surgery.graph import is_stock

_STEPS_OF_AN_UNKNOWN_EPOCH = 200


def _build(model: keras.Model, sample: Any) -> None:
    """The model, its losses, its metrics and its optimizer, so that every variable is there before the loop."""
    try:
        model._symbolic_build(data_batch=sample)
    except (RuntimeError, ValueError, TypeError) as error:
        raise NotForTheEngine("the model could not be built from the shapes of its data") from error
    if not model.trainable_weights:
        raise NotForTheEngine("the model has no trainable weights")


def _stepper(step: ScoringStep, feed: UserFeed, epochs: int, team: Team, is_watched: bool) -> CarefulStepper:
    loss, steps = step.loss, epochs * (feed.steps_per_epoch or _STEPS_OF_AN_UNKNOWN_EPOCH)
    assert isinstance(loss, CompiledLoss)
    # Shards run on copies of the variables, which is no gain for one step at a time.
    strategy = strategy_for(loss.forward, feed.batch_size or 32, steps, team, shards=1 if is_watched else "auto")
    # Keras traces the first batch with its size known. A user's code may need that, and each output's loss shows it.
    is_plain = isinstance(loss.forward, GraphForward) and loss.forward.is_known and len(loss.runs.outputs) == 1
    strategy = replace(
        strategy,
        fixed_batch=strategy.fixed_batch or not (is_plain and feed.short_batch),
        xla=strategy.xla or bool(loss.model.jit_compile and not backend.on_cpu() and team.replicas == 1),
    )
    feed.capacity = 1 if is_watched else feed.capacity
    return CarefulStepper(step, strategy, feed.batch_size, feed.capacity)


def _compile_the_others(training: tuple[Any, Stepper], validation: tuple[Any, Stepper] | None) -> None:
    """The loops for an epoch's short batch and for validation, by running them for no steps."""

    def compile_for(feed: UserFeed, stepper: Stepper, size: int) -> None:
        if isinstance(feed, ArrayFeed) and feed.is_resident and size:
            Stepper.run(stepper, Chunk(feed.data, {"rows": np.zeros((0, size), np.int32)}, ends_epoch=False))

    compile_for(*training, training[0].short_batch)
    # Shards would write their copies of the weights back, over those of the step that is running.
    if validation and not (validation[1].strategy.xla or validation[1].strategy.threads):
        compile_for(*validation, validation[0].batch_size)


def engine_for(
    model: keras.Model,
    feeds: list[Any],
    callbacks: list[Any],
    epochs: range,
    validation_freq: Any,
    half: bool,
    team: Team,
) -> Engine[KerasScores]:
    """`feeds` are of the training data and, if there is any, the validation data."""
    _build(model, feeds[0].sample)
    runs, sees_again = model, len(epochs) > 1 and all(isinstance(feed, ArrayFeed) for feed in feeds)
    if sees_again and (base := frozen_base(model, feeds, half)):
        is_harmless = (is_stock(each) and not isinstance(each, keras.callbacks.LambdaCallback) for each in callbacks)
        features = Features(base, feeds, may_change=not all(is_harmless))
        runs, feeds, callbacks = base.rest, [feed for _, feed in features.pairs], [*callbacks, features]
    losses = [
        CompiledLoss(model=model, runs=runs, forward=forward_for(runs, feed.sample, half), sample=feed.sample)
        for feed in feeds
    ]
    step = TrainingStep(
        loss=losses[0], parts=team.parts or Parts(), optimizers=[(model.optimizer, model.trainable_weights)]
    )
    stepper = _stepper(step, feeds[0], len(epochs), team, any(map(watches_batches, callbacks)))
    validation = None
    if len(feeds) > 1:
        is_watched = any(watches_batches(callback, TEST_HOOKS) for callback in callbacks)
        scoring = ScoringStep(loss=losses[1], parts=team.parts or Parts())
        validation = feeds[1], _stepper(scoring, feeds[1], len(epochs), team, is_watched)
    if stepper.strategy.xla and backend.on_cpu():
        stepper.meanwhile = partial(_compile_the_others, (feeds[0], stepper), validation)
    scores = KerasScores(model, callbacks, validation, partial(model._should_eval, validation_freq=validation_freq))
    learner = Learner(model=model, stepper=stepper, batches=feeds[0], total_steps=sys.maxsize)
    engine = Engine(learner, scores, epochs.stop, team)
    engine.callbacks = callbacks
    return engine
