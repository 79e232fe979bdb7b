"""A stage that takes no steps: what stands on a frozen backbone is found in closed form."""

from dataclasses import dataclass

import numpy as np

from zoo._utils.libraries import keras
from zoo.data.examples import Dataset, Examples
from zoo.engine.frozen import Frozen, frozen_backbone
from zoo.engine.passes import graph_forward
from zoo.engine.ridge import fit_ridge
from zoo.engine.strategy import uses_bfloat16
from zoo.models.whitening import set_whitening
from zoo.runs.card import Scores
from zoo.surgery.graph import Graph, graph_of
from zoo.surgery.layer_names import LOGITS, WHITENING
from zoo.training.stage import Stage

_SHARPNESSES = 2 ** np.arange(-2, 6, 0.125)


@dataclass(frozen=True)
class Solution:
    row: Scores
    """For the history."""
    account: str
    dataset: Dataset | None = None
    left_out: np.ndarray | None = None
    """If the validation examples were trained on too: the data set as it was used, and each one's left-out outputs."""


def is_solvable(stage: Stage) -> bool:
    """Whether the stage asks for it, trains only a layer on centred features, and has no setting that needs steps."""
    fit, dataset, graph = stage.fit, stage.dataset, graph_of(stage.model)
    if not (fit.closed_form and (head := graph.last_named(LOGITS)) and (frozen := frozen_backbone(graph))):
        return False
    for_steps = (
        fit.epochs != "auto", fit.steps, fit.augment.active, fit.early_stopping, fit.prune, fit.zero_below,
        fit.tensorboard, fit.callbacks, stage.callbacks, fit.loss.name != "auto", stage.keep_zeros,
        dataset.train.weights is not None, head.layer.losses,
    )  # fmt: skip
    is_only_a_head = len(graph.inputs) == 1 and len(stage.model.trainable_weights) == len(head.weights)
    is_known = is_only_a_head or bool(graph.last_named(WHITENING))
    return is_known and frozen.holds(len(dataset.train) + len(dataset.validation)) and not any(for_steps)


def run_graph(graph: Graph, x: np.ndarray) -> np.ndarray:
    """A few light layers, which are not worth compiling."""
    forward, starts = graph_forward(graph), range(0, len(x), 1024)
    blocks = (keras.ops.convert_to_tensor(x[start : start + 1024], "float32") for start in starts)
    return np.concatenate([forward([block], training=False).output for block in blocks])


def _what_a_layer_reads(name: str, frozen: Frozen, examples: Examples, half: bool) -> np.ndarray:
    step = frozen.rest.last_named(name)
    assert step
    return run_graph(frozen.rest.up_to(step.inputs[0]), frozen.features(examples, half).x)


def _solve_whitening(stage: Stage, frozen: Frozen) -> Solution:
    singles = stage.dataset.singles
    assert singles
    features = _what_a_layer_reads(WHITENING, frozen, singles.train, uses_bfloat16(stage.fit.precision))
    set_whitening(stage.model, features, singles.train.y)
    return Solution({}, "The ways in which pictures of one class differ were measured, and are played down.")


def _solve_head(stage: Stage, frozen: Frozen, may_use_validation: bool) -> Solution:
    """The row's training figures are those of leaving one example out."""
    task, dataset, head = stage.task, stage.dataset, frozen.rest.last_named(LOGITS)
    assert head
    ending = frozen.rest.split(frozen.rest.steps.index(head) + 1)[1]
    objective = task.objective(stage.fit, dataset.spec, has_logits=True)

    def features_of(examples: Examples) -> np.ndarray:
        return _what_a_layer_reads(LOGITS, frozen, examples, uses_bfloat16(stage.fit.precision))

    def loss_of(y: np.ndarray, logits: np.ndarray) -> float:
        return float(objective(y, run_graph(ending, logits), logits.astype(np.float32)))

    def scores_of(y: np.ndarray, logits: np.ndarray, prefix: str = "") -> Scores:
        names = dict.fromkeys([task.metrics[0], *stage.fit.scored])
        scores = {"loss": loss_of(y, logits), **task.score(y, run_graph(ending, logits), names)}
        return {prefix + name: value for name, value in scores.items()}

    uses_all = may_use_validation and dataset.is_split_at_random
    dataset = dataset.with_validation_in_training() if uses_all else dataset
    train, validation = dataset.train, dataset.validation
    ridge = fit_ridge(features_of(train), task.as_logits(train.y, dataset.spec), dataset.copies_of(train))
    # Least squares ranks the answers well. How sure of them the model may be is found on the left-out examples.
    sharpness = min(_SHARPNESSES, key=lambda each: loss_of(train.y, each * ridge.left_out))
    head.layer.set_weights([sharpness * ridge.kernel, sharpness * ridge.bias])
    left_out, account = sharpness * ridge.left_out, "The head was solved by ridge regression"
    row = scores_of(train.y, left_out)
    if uses_all:
        account += f", on all {len(train):,} examples that are not for testing. Each was validated by leaving it out."
        return Solution(row | scores_of(train.y, left_out, "val_"), account, dataset, run_graph(ending, left_out))
    if len(validation):
        row |= scores_of(validation.y, sharpness * (features_of(validation) @ ridge.kernel + ridge.bias), "val_")
    return Solution(row, f"{account}.")


def solve(stage: Stage, may_use_validation: bool) -> Solution:
    frozen = frozen_backbone(graph_of(stage.model))
    assert frozen
    if frozen.rest.last_named(WHITENING):
        return _solve_whitening(stage, frozen)
    return _solve_head(stage, frozen, may_use_validation)
