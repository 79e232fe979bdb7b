"""A stage that takes no steps: the head on a frozen backbone is found in closed form, by ridge regression."""

import numpy as np

from zoo._utils.libraries import keras
from zoo.data.examples import Examples
from zoo.engine.feature_store import stored_features
from zoo.engine.passes import graph_forward
from zoo.engine.ridge import fit_ridge
from zoo.engine.strategy import uses_bfloat16
from zoo.runs.card import Scores
from zoo.surgery.graph import Graph, graph_of
from zoo.surgery.layer_names import CENTRE, LOGITS
from zoo.training.stage import Stage

MOST_FEATURE_VALUES = 25_000_000
_SHARPNESSES = 2 ** np.arange(-2, 6, 0.25)


def is_solvable(stage: Stage) -> bool:
    """Whether the stage asks for it, trains only a head on centred features, and has no setting that needs steps."""
    fit, train, graph = stage.fit, stage.dataset.train, graph_of(stage.model)
    head = graph.last_named(LOGITS)
    if not (fit.closed_form and head and graph.last_named(CENTRE) and len(graph.inputs) == 1):
        return False
    for_steps = (
        fit.epochs != "auto", fit.steps, fit.augment.active, fit.early_stopping, fit.prune, fit.zero_below,
        fit.tensorboard, fit.callbacks, stage.callbacks, fit.loss.name != "auto", stage.keep_zeros,
        train.weights is not None, stage.exercise.validate, head.layer.losses,
    )  # fmt: skip
    is_small = len(train) * head.input_shape[-1] <= MOST_FEATURE_VALUES
    return is_small and not any(for_steps) and len(stage.model.trainable_weights) == len(head.weights)


def _run(graph: Graph, x: np.ndarray) -> np.ndarray:
    return np.asarray(graph_forward(graph)([keras.ops.convert_to_tensor(x, "float32")], training=False).output)


def solve(stage: Stage) -> Scores:
    """Set the head, and return a row for the history. Its training figures are those of leaving one example out."""
    graph, task, dataset = graph_of(stage.model), stage.task, stage.dataset
    centre, head = graph.last_named(CENTRE), graph.last_named(LOGITS)
    assert centre and head
    backbone, rest = graph.up_to(centre.inputs[0]), graph.split(graph.steps.index(centre))[1]
    scaling, ending = rest.up_to(head.inputs[0]), graph.split(graph.steps.index(head) + 1)[1]
    objective = task.objective(stage.fit, dataset.spec, has_logits=True)

    def features_of(examples: Examples) -> np.ndarray:
        return _run(scaling, stored_features(backbone, examples, uses_bfloat16(stage.fit)))

    def loss_of(y: np.ndarray, logits: np.ndarray) -> float:
        return float(objective(y, _run(ending, logits), logits.astype(np.float32)))

    def scores_of(y: np.ndarray, logits: np.ndarray) -> Scores:
        names = dict.fromkeys([task.metrics[0], *stage.fit.scored])
        return {"loss": loss_of(y, logits), **task.score(y, _run(ending, logits), names)}

    train, validation = dataset.train, dataset.validation
    ridge = fit_ridge(features_of(train), task.as_logits(train.y, dataset.spec))
    # Least squares ranks the answers well. How sure of them the model may be is found on the left-out examples.
    sharpness = min(_SHARPNESSES, key=lambda each: loss_of(train.y, each * ridge.left_out))
    head.layer.set_weights([sharpness * ridge.kernel, sharpness * ridge.bias])
    row = scores_of(train.y, sharpness * ridge.left_out)
    if len(validation):
        scores = scores_of(validation.y, sharpness * (features_of(validation) @ ridge.kernel + ridge.bias))
        row |= {f"val_{name}": value for name, value in scores.items()}
    return row
