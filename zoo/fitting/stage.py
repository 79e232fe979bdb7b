"""Putting an engine together for one stage of a recipe."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from zoo import registry
from zoo.backend import keras
from zoo.blocks import anatomy_of
from zoo.data.examples import Dataset, Examples
from zoo.errors import ZooError, import_extra
from zoo.fitting.augment import Augmenter
from zoo.fitting.batches import Batches
from zoo.fitting.by_name import construct
from zoo.fitting.callbacks import EarlyStopping, Pruning, TimeBudget
from zoo.fitting.engine import Engine, Scores, watches_batches
from zoo.fitting.evaluation import Evaluator
from zoo.fitting.feature_cache import features_of, fixed_part
from zoo.fitting.forward import Forward, PlainForward, forward_of
from zoo.fitting.learner import Learner
from zoo.fitting.objective import Objective
from zoo.fitting.optimizers import make_optimizer, make_optimizers
from zoo.fitting.schedules import Rates, follows_the_step
from zoo.fitting.strategy import strategy_for, uses_bfloat16
from zoo.graph import graph_of
from zoo.recipe.fit import Fit
from zoo.scores import higher_is_better, main_metric, score

_VALUES_A_CHUNK = 2**18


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
        self._users_callbacks()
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

    def learner(self, rate: float, total_steps: int, rates: Callable[[np.ndarray], np.ndarray] | None) -> Learner:
        fit, dataset = self.fit, self.dataset
        forward, train, _ = self._forward_and_data()
        variables = list(self.model.trainable_weights)
        if not variables:
            raise ZooError("the model has nothing to train: every layer is frozen.")
        head = [w for step in anatomy_of(self.model).head for w in step.weights] if fit.backbone_rate != 1 else []
        optimizers = make_optimizers(fit, rate, variables, head)
        objective = Objective(fit, dataset.spec, forward.has_logits)
        # Callbacks get a compiled twin with the same layers, and the model itself stays uncompiled.
        twin = keras.Model(self.model.inputs, self.model.outputs[0], name=self.model.name)
        loss = {"multiclass": "sparse_categorical_crossentropy", "regression": "mse"}.get(dataset.spec.task)
        if self.callbacks or fit.callbacks:
            twin.compile(optimizers[0][0], loss or _binary_loss(dataset.spec.outputs), jit_compile=False)
        twin.optimizer = optimizers[0][0]
        batches = Batches(train, batch_size_of(fit, len(train)), (*self.seed, 0))
        width = max(dataset.spec.outputs, sum(dataset.input.shape[:2]) if fit.augment.active else 1)
        capacity = min(
            2 ** batches.steps_per_epoch.bit_length(), max(1, _VALUES_A_CHUNK // (batches.batch_size * width))
        )
        augmenter = Augmenter(fit.augment, dataset.input.shape, dataset.input.white, (*self.seed, 1))
        kernels = [each for each in variables if len(each.shape) > 1] if fit.prune or self.keep_zeros else []
        masks = tuple(
            (
                kernel,
                keras.Variable(np.float32((kernel.numpy() != 0) | (not self.keep_zeros)), trainable=False),
            )
            for kernel in kernels
        )
        strategy = strategy_for(fit, forward, batches.batch_size, total_steps)
        return Learner(
            twin, forward, objective, optimizers, batches, strategy, total_steps, capacity, rates,
            augmenter if fit.augment.active else None, masks, f"{fit.optimizer} {fit.decay_biases} {fit.backbone_rate}",
        )  # fmt: skip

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
        engine.callbacks = self._callbacks(engine, rate)
        if any(map(watches_batches, engine.callbacks)):
            learner.capacity = 1
        return engine

    def _users_callbacks(self) -> list[Any]:
        fit, stock = self.fit, keras.callbacks
        made = [
            construct(registry.callbacks[each.name].function, "fit.callbacks", each.arguments) for each in fit.callbacks
        ] + list(self.callbacks)
        for callback in made:
            if not isinstance(callback, stock.Callback):
                raise ZooError(f"{callback!r} is not a keras.callbacks.Callback.")
            sets_rate = isinstance(callback, stock.ReduceLROnPlateau | stock.LearningRateScheduler)
            if sets_rate and (follows_the_step(fit.schedule) or fit.schedule.name == "plateau"):
                raise ZooError(
                    f"{type(callback).__name__} and the recipe's {fit.schedule.name} schedule would both set the "
                    'rate. Set fit.schedule = "constant", or leave the callback out.'
                )
        return made

    def _callbacks(self, engine: Engine, rate: float) -> list[Any]:
        fit, learner, stock, made = self.fit, engine.learner, keras.callbacks, self._users_callbacks()
        if (schedule := fit.schedule).name == "plateau":
            mode = "max" if higher_is_better(schedule.monitor) else "min"
            made.append(
                stock.ReduceLROnPlateau(
                    schedule.monitor,
                    schedule.decay,
                    schedule.patience,
                    mode=mode,
                    min_lr=rate * schedule.floor,
                )
            )
        if fit.prune:
            made.append(Pruning(fit.prune, learner))
        if fit.early_stopping:
            # It must neither cut the pruning short nor go back to weights from before it.
            made.append(
                EarlyStopping(fit.early_stopping, learner, fit.prune.until * learner.total_steps if fit.prune else 0)
            )
        if fit.max_seconds:
            made.append(TimeBudget(fit.max_seconds, engine.elapsed))
        if fit.tensorboard and self.log_folder:
            made.append(stock.TensorBoard(str(self.log_folder), write_graph=False))
        return made


def _binary_loss(columns: int) -> str:
    return "binary_crossentropy" if columns == 1 else "sparse_categorical_crossentropy"
