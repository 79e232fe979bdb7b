"""What is particular to training a pair model: the cosine classifier, and the built-in threshold."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from zoo._utils.libraries import keras, seeded
from zoo.config.fit import Fit
from zoo.data.examples import Dataset, Examples
from zoo.engine.evaluation import Evaluator
from zoo.engine.frozen import frozen_backbone
from zoo.engine.passes import graph_forward
from zoo.engine.strategy import uses_bfloat16
from zoo.runs.card import Outcome, Scores, Similarity
from zoo.runs.evidence import EmbeddingMap
from zoo.surgery.graph import graph_of
from zoo.surgery.layer_names import FEATURES, LOGITS, SHARED_EMBEDDING, WHITENING
from zoo.surgery.towers import tower_part
from zoo.tasks.base import Exercise, Task
from zoo.tasks.chances import best_threshold, sigmoid

_MAPPED_EXAMPLES = 400


def embedder(model: keras.Model, fit: Fit) -> Callable[[Examples], np.ndarray]:
    tower = tower_part(model, "left")
    if frozen := frozen_backbone(tower):
        return partial(frozen.outputs, half=uses_bfloat16(fit.precision))
    return Evaluator(graph_forward(tower)).outputs


def cosine_classifier(model: keras.Model, singles: Dataset, seed: int) -> keras.Model:
    """The shared tower under one unit vector for each training class. Those vectors are not saved."""
    with seeded(seed):
        unit = keras.constraints.UnitNorm(axis=0)
        cosines = keras.layers.Dense(
            int(singles.train.y.max()) + 1, use_bias=False, kernel_constraint=unit, name=LOGITS
        )
        output = keras.layers.Activation("softmax")(cosines(model.get_layer(SHARED_EMBEDDING).output))
    cosines.kernel.assign(unit(cosines.kernel))
    return keras.Model(model.inputs[0], output)


def on_single_examples(task: Task, model: keras.Model, classifier: keras.Model, pairs: Dataset, fit: Fit) -> Exercise:
    """Training `classifier` on single examples. It is still validated on pairs."""
    assert pairs.singles
    count = classifier.outputs[0].shape[1]
    singles = replace(
        pairs.singles,
        validation=pairs.singles.validation.take(slice(0)),
        spec=replace(pairs.spec, outputs=count, task="multiclass"),
        outcome=Outcome(task="multiclass", classes=[str(number) for number in range(count)]),
    )

    def validate(metrics: list[str]) -> Scores:
        cosines = _cosines(embedder(model, fit), pairs.validation)
        scale, offset = _line_through(cosines, pairs.validation.y)
        scores = task.score(pairs.validation.y, sigmoid(scale * cosines + offset)[:, None], ["log_loss", *metrics])
        return {"loss": scores.pop("log_loss"), **scores}

    return Exercise(classifier, singles, fit, validate if len(pairs.validation) else None)


def _cosines(embed: Callable[[Examples], np.ndarray], pairs: Examples) -> np.ndarray:
    rows, places = np.unique(pairs.rows, return_inverse=True)
    embeddings = embed(Examples(pairs.source, rows, rows))[places.reshape(-1, 2)]
    return np.einsum("ij,ij->i", embeddings[:, 0], embeddings[:, 1])


def _line_through(cosines: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The scale and offset of a logit that is zero at the best threshold, with the slope of the least log loss."""
    threshold = best_threshold(y == 1, cosines, by_f1=False)
    scales = np.geomspace(1, 100, 40)
    losses = np.logaddexp(0, -np.outer(scales, (cosines - threshold) * (2 * y - 1))).mean(axis=1)
    return float(scales[losses.argmin()]), float(-scales[losses.argmin()] * threshold)


def set_threshold(model: keras.Model, dataset: Dataset, last: Exercise) -> None:
    """Build the best threshold on the validation pairs into the last layer, so that 0.5 divides the answers."""
    pairs = dataset.validation if len(dataset.validation) else dataset.train.take(slice(10_000))
    graph = graph_of(model)
    if not (logits := graph.last_named(LOGITS)) or len(np.unique(pairs.y)) < 2:
        return
    if last.model is not model or graph.last_named(WHITENING):
        scale, offset = _line_through(_cosines(embedder(model, last.fit), pairs), pairs.y)
        logits.layer.set_weights([np.array([[scale]]), np.array([offset])])
    else:
        values = Evaluator(graph_forward(graph.up_to(logits.outputs[0]))).outputs(pairs)[:, 0]
        logits.layer.bias.assign_sub(np.array([best_threshold(pairs.y == 1, values, by_f1=False)], np.float32))


def similarity_of(model: keras.Model) -> Similarity | None:
    """How a probability follows from two embeddings, where that is one formula: shared towers and a product."""
    graph = graph_of(model)
    embedding, features, logits = map(graph.last_named, (SHARED_EMBEDDING, FEATURES, LOGITS))
    if not (embedding and features and logits and isinstance(features.layer, keras.layers.Dot)):
        return None
    kernel, bias = logits.layer.get_weights()
    is_cosine = isinstance(embedding.layer, keras.layers.UnitNormalization)
    return Similarity(join="cosine" if is_cosine else "distance", scale=kernel.item(), offset=bias.item())


def embedding_map(model: keras.Model, singles: Dataset, fit: Fit) -> EmbeddingMap:
    """Embeddings of held-out examples of up to ten classes."""
    examples = next(each for each in (singles.test, singles.validation, singles.train) if len(each))
    if len(examples) < 3 * len(np.unique(examples.y)) and len(singles.validation):
        examples = singles.validation
    shown = examples.take(np.isin(examples.y, np.unique(examples.y)[:10]))
    shown = shown.take(slice(None, None, -(-len(shown) // _MAPPED_EXAMPLES)))
    names = singles.outcome.classes
    return EmbeddingMap(embeddings=embedder(model, fit)(shown), labels=[names[y % len(names)] for y in shown.y])
