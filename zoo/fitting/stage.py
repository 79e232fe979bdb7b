"""Putting an engine together for one stage of a recipe."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from zoo.backend import keras
from zoo.blocks import anatomy_of
from zoo.data.examples import Dataset, Examples
from zoo.errors import ZooError, import_extra
from zoo.fitting.augment import Augmenter
from zoo.fitting.batches import Batches
from zoo.fitting.engine import Engine, Scores, watches_batches
from zoo.fitting.evaluation import Evaluator
from zoo.fitting.feature_cache import features_of, fixed_part
from zoo.fitting.forward import Forward, PlainForward, forward_of
from zoo.fitting.learner import Learner
from zoo.fitting.objective import Objective
from zoo.fitting.optimizers import make_optimizer, make_optimizers
from zoo.fitting.schedules import Rates, follows_the_step
from zoo.fitting.stage_callbacks import recipes_callbacks, users_callbacks
from zoo.fitting.strategy import strategy_for, uses_bfloat16
from zoo.graph import graph_of
from zoo.recipe.fit import Fit
from zoo.scores import main_metric, score

_OUTPUTS_A_CHUNK, _ENTRIES_A_CHUNK = 2**18, 2**20


def batch_size_of(fit: Fit, examples: int) -> int:
    automatic = 2 ** int(np.clip(math.log2(max(examples / 32, 1)), 5, 10))
    return min(automatic if fit.batch_size == "auto" else fit.batch_size, examples)


def steps_of(fit: Fit, examples: int) -> int:
    per_epoch = math.ceil(examples / batch_size_of(fit, examples))
    epochs = max(3, math.ceil(fit.auto_steps / per_epoch)) if fit.epochs == "auto" else fit.epochs
    return fit.steps or epochs * per_epoch


def metrics_of(fit: Fit, dataset: Dataset) -> list[str]:
    watched = [monitor.removeprefix("val_") for monitor in fit.monitors]
    return [name for name in dict.fromkeys([main_metric(dataset.outcome), *fit.metrics, *watched]) if name != "loss"]


@dataclass
class Stage:
    model: keras.Model
    dataset: Dataset
    fit: Fit
    seed: tuple[int, ...]
    callbacks: Sequence[Any] = ()
    keep_zeros: bool = False
    """An earlier stage pruned the model."""
    log_folder: Path | None = None
    validate: Callable[[], Scores] | None = None
    """In place of scoring the model on the validation split."""
    _prepared: tuple[Any, Examples, Examples] | None = field(default=None, init=False)

    def check(self) -> None:
        """Raise now what making the optimizer, the loss or the callbacks would raise later."""
        make_optimizer(self.fit, 0.001)
        Objective(self.fit, self.dataset.spec, has_logits=True)
        users_callbacks(self.fit, self.callbacks)
        if self.fit.tensorboard:
            import_extra("tensorboard", "tensorboard")

    def _forward_and_data(self) -> tuple[Forward | PlainForward, Examples, Examples]:
        if self._prepared is None:
            fit, train, validation = self.fit, self.dataset.train, self.dataset.validation
            forward = forward_of(self.model, half=uses_bfloat16(fit))
            repeats = steps_of(fit, len(train)) * batch_size_of(fit, len(train)) > len(train)
            may_cache = fit.cache_features and repeats and not fit.augment.active and isinstance(forward, Forward)
            if may_cache and (cut := fixed_part(graph := graph_of(self.model), len(train) + len(validation))):
                fixed, forward = (Forward(part, uses_bfloat16(fit)) for part in graph.split(cut))
                train, validation = features_of(fixed, [train, validation])
            self._prepared = forward, train, validation
        return self._prepared

    def _twin(self, optimizer: Any) -> keras.Model:
        """Callbacks get a compiled model with the same layers, and the model itself stays uncompiled."""
        twin, spec = keras.Model(self.model.inputs, self.model.outputs[0], name=self.model.name), self.dataset.spec
        if self.callbacks or self.fit.callbacks:
            of_classes = "binary_crossentropy" if spec.outputs == 1 else "sparse_categorical_crossentropy"
            twin.compile(optimizer, "mse" if spec.task == "regression" else of_classes, jit_compile=False)
        twin.optimizer = optimizer
        return twin

    def _masks(self, variables: list[Any]) -> tuple[tuple[Any, Any], ...]:
        kernels = [each for each in variables if len(each.shape) > 1] if self.fit.prune or self.keep_zeros else []
        kept = [(kernel.numpy() != 0) | (not self.keep_zeros) for kernel in kernels]
        return tuple(zip(kernels, (keras.Variable(np.float32(each), trainable=False) for each in kept), strict=True))

    def learner(self, rate: float, total_steps: int, rates: Callable[[np.ndarray], np.ndarray] | None) -> Learner:
        fit, dataset = self.fit, self.dataset
        forward, train, _ = self._forward_and_data()
        variables = list(self.model.trainable_weights)
        if not variables:
            raise ZooError("the model has nothing to train: every layer is frozen.")
        head = [w for step in anatomy_of(self.model).head for w in step.weights] if fit.backbone_rate != 1 else []
        optimizers = make_optimizers(fit, rate, variables, head)
        objective = Objective(fit, dataset.spec, forward.has_logits)
        batches = Batches(train, batch_size_of(fit, len(train)), (*self.seed, 0))
        # A step returns its outputs, and is sent an entry for each row and column of an augmented image.
        sent = sum(dataset.input.shape[:2]) if fit.augment.active else 1
        examples = min(_OUTPUTS_A_CHUNK // dataset.spec.outputs, _ENTRIES_A_CHUNK // sent)
        capacity = min(2 ** batches.steps_per_epoch.bit_length(), max(1, examples // batches.batch_size))
        augmenter = Augmenter(fit.augment, dataset.input.shape, dataset.input.white, (*self.seed, 1))
        return Learner(
            self._twin(optimizers[0][0]),
            forward,
            objective,
            optimizers,
            batches,
            strategy_for(fit, forward, batches.batch_size, total_steps),
            total_steps,
            capacity,
            rates,
            augmenter if fit.augment.active else None,
            self._masks(variables),
            f"{fit.optimizer} {fit.decay_biases} {fit.backbone_rate}",
        )

    def engine(self, rate: float) -> Engine:
        fit, outcome = self.fit, self.dataset.outcome
        forward, train, validation = self._forward_and_data()
        total = steps_of(fit, len(train))
        rates = Rates(fit.schedule, rate, math.ceil(len(train) / batch_size_of(fit, len(train))), total)
        learner = self.learner(rate, total, rates if follows_the_step(fit.schedule) else None)
        evaluator = Evaluator(forward, learner.objective)
        names = metrics_of(fit, self.dataset)

        def validate() -> Scores:
            outputs, loss = evaluator.outputs_and_loss(validation)
            return {"loss": loss, **score(validation.y, outputs, outcome, names)}

        engine = Engine(
            learner,
            lambda y, outputs: score(y, outputs, outcome, names),
            self.validate or (validate if len(validation) else None),
        )
        engine.callbacks = [
            *users_callbacks(fit, self.callbacks),
            *recipes_callbacks(fit, engine, rate, self.log_folder),
        ]
        if any(map(watches_batches, engine.callbacks)):
            learner.capacity = 1
        return engine
