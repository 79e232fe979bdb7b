"""One call of `zoo.fit` from top to bottom: data, callbacks, engine."""

import os
import random
from typing import Any

import numpy as np

from zoo._utils import machine
from zoo._utils.console import say
from zoo._utils.libraries import keras, uses_onednn
from zoo.engine.backends.chosen import on_tensorflows_cpu
from zoo.engine.optimizers import fuse_update
from zoo.engine.strategy import uses_bfloat16
from zoo.engine.team import Team
from zoo.fitting import internals
from zoo.fitting.assembly import engine_for
from zoo.fitting.feeds import ArrayFeed, UserFeed, feed_of
from zoo.fitting.limits import check_source
from zoo.parallel.agreeing import fingerprint, require_same


def _feeds(given: dict[str, Any], seed: int) -> list[UserFeed]:
    training, validation = (given["x"], given["y"], given["sample_weight"]), given["validation_data"]
    check_source(*training)
    if given["validation_split"] and validation is None:
        training, validation = internals.train_validation_split(training, given["validation_split"])
    if validation is not None:
        check_source(*(validation := keras.utils.unpack_x_y_sample_weight(validation)))
    options = {name: given[name] for name in ("batch_size", "steps_per_epoch", "shuffle", "class_weight")}
    feeds = [feed_of(*training, seed=seed, **options)]
    if validation is not None:
        size = given["validation_batch_size"] or given["batch_size"]
        feeds.append(feed_of(*validation, seed=seed, batch_size=size, steps_per_epoch=given["validation_steps"]))
    return feeds


def _callbacks(given: Any, shows_progress: bool) -> list[Any]:
    if not isinstance(given, keras.callbacks.CallbackList):
        given = keras.callbacks.CallbackList(given, add_history=True, add_progbar=shows_progress)
    return list(given.callbacks)


def _facts(model: keras.Model, feeds: list[UserFeed], given: dict[str, Any]) -> dict[str, Any]:
    """What all workers must have alike."""
    numbers = [name for name, value in given.items() if isinstance(value, int | float) and name != "verbose"]
    facts = {name: given[name] for name in numbers}
    facts["the weights' shapes"] = fingerprint(*(np.array(each.shape) for each in model.trainable_weights))
    facts["the optimizer"] = type(model.optimizer).__name__
    for name, feed in zip(("the data", "the validation data"), feeds, strict=False):
        facts[name] = fingerprint(*feed.data) if isinstance(feed, ArrayFeed) else f"{feed.steps_per_epoch} batches"
    return facts


def _came_too_late_for_onednn() -> bool:
    """TensorFlow was imported before the zoo could turn it on, and the user has not chosen either."""
    is_unchosen = "TF_ENABLE_ONEDNN_OPTS" not in os.environ and "avx2" in machine.instructions().split()
    return is_unchosen and on_tensorflows_cpu() and not uses_onednn()


def run(model: keras.Model, team: Team, precision: str, **given: Any) -> keras.callbacks.History:
    feeds = _feeds(given, seed=team.from_chief(random.getrandbits(32)))  # So `set_random_seed` decides the order.
    callbacks = _callbacks(given["callbacks"], given["verbose"] != 0 and team.is_chief)
    epochs = range(given["initial_epoch"], given["epochs"])
    half = uses_bfloat16(precision)
    engine = engine_for(model, feeds, callbacks, epochs, given["validation_freq"], half, team)
    if given["verbose"] != 0 and engine.learner.step.loss.forward.convolves and _came_too_late_for_onednn():
        say("Import zoo before Keras, and this CPU will train convolutions faster.")
    if team.workers > 1:
        require_same(team, _facts(model, feeds, given))
    feeds[0].restart()
    is_fused = fuse_update(model.optimizer)
    try:
        engine.begin(given["verbose"])
        engine.epoch = team.from_chief(model._initial_epoch or epochs.start)  # `BackupAndRestore` sets that.
        engine.run()
    finally:
        if is_fused:
            del vars(model.optimizer)["update_step"]
    return model.history
