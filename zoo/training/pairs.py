"""What is particular to training a pair model: the cosine classifier, and the built-in threshold."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from zoo.backend import keras
from zoo.building import seeded
from zoo.data.examples import Dataset, Examples
from zoo.fitting.evaluation import Evaluator
from zoo.fitting.forward import Forward
from zoo.fitting.stage import Stage, metrics_of
from zoo.graph import graph_of
from zoo.models.two_tower import tower_part
from zoo.runs.card import Outcome, Similarity
from zoo.scores import best_threshold, score, sigmoid

_MAPPED_EXAMPLES = 400


def embedder(model: keras.Model) -> Evaluator:
    return Evaluator(Forward(tower_part(model, "left")))


def cosine_classifier(model: keras.Model, dataset: Dataset, seed: int) -> keras.Model:
    """The shared tower under one unit vector for each training class. Those vectors are not saved."""
    assert dataset.singles
    with seeded(seed):
        unit = keras.constraints.UnitNorm(axis=0)
        cosines = keras.layers.Dense(
            int(dataset.singles.train.y.max()) + 1, use_bias=False, kernel_constraint=unit, name="logits"
        )
        output = keras.layers.Activation("softmax")(cosines(model.get_layer("tower_embedding").output))
    cosines.kernel.assign(unit(cosines.kernel))
    return keras.Model(model.inputs[0], output)


def on_single_examples(stage: Stage, classifier: keras.Model) -> Stage:
    """The stage that trains `classifier` on single examples. It is still validated on pairs."""
    pairs, singles = stage.dataset, stage.dataset.singles
    assert singles
    count = classifier.outputs[0].shape[1]
    dataset = replace(
        singles,
        validation=singles.validation.take(slice(0)),
        spec=replace(singles.spec, outputs=count, task="multiclass"),
        outcome=Outcome(task="multiclass", classes=[str(number) for number in range(count)]),
    )
    embed = embedder(stage.model)

    def validate() -> dict[str, float]:
        cosines = _cosines(embed, pairs.validation)
        scale, offset = _line_through(cosines, pairs.validation.y)
        chances = sigmoid(scale * cosines + offset)[:, None]
        scores = score(pairs.validation.y, chances, pairs.outcome, ["log_loss", *metrics_of(stage.fit, pairs)])
        return {"loss": scores.pop("log_loss"), **scores}

    return replace(stage, model=classifier, dataset=dataset, validate=validate if len(pairs.validation) else None)


def _cosines(embed: Evaluator, pairs: Examples) -> np.ndarray:
    rows, places = np.unique(pairs.rows, return_inverse=True)
    embeddings = embed.outputs(Examples(pairs.source, rows, rows))[places.reshape(-1, 2)]
    return np.einsum("ij,ij->i", embeddings[:, 0], embeddings[:, 1])


def _line_through(cosines: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The scale and offset of a logit that is zero at the best threshold, with the slope of the least log loss."""
    threshold = best_threshold(y == 1, cosines, by_f1=False)
    scales = np.geomspace(1, 100, 40)
    losses = np.logaddexp(0, -np.outer(scales, (cosines - threshold) * (2 * y - 1))).mean(axis=1)
    return float(scales[losses.argmin()]), float(-scales[losses.argmin()] * threshold)


def set_threshold(model: keras.Model, dataset: Dataset, by_cosine: bool) -> None:
    """Build the best threshold on the validation pairs into the last layer, so that 0.5 divides the answers."""
    pairs = dataset.validation if len(dataset.validation) else dataset.train.take(slice(10_000))
    graph = graph_of(model)
    if not (logits := graph.last_named("logits")) or len(np.unique(pairs.y)) < 2:
        return
    if by_cosine:
        scale, offset = _line_through(_cosines(embedder(model), pairs), pairs.y)
        logits.layer.set_weights([np.array([[scale]]), np.array([offset])])
    else:
        values = Evaluator(Forward(graph.up_to(logits.outputs[0]))).outputs(pairs)[:, 0]
        logits.layer.bias.assign_sub(np.array([best_threshold(pairs.y == 1, values, by_f1=False)], np.float32))


def similarity_of(model: keras.Model, table: dict[str, Any]) -> Similarity | None:
    """How a probability follows from two embeddings, where that is one formula."""
    if table["join"] == "concatenate" or not table["shared"]:
        return None
    kernel, bias = model.get_layer("logits").get_weights()
    return Similarity(join=table["join"], scale=kernel.item(), offset=bias.item())


def embedding_evidence(model: keras.Model, dataset: Dataset) -> dict[str, Any]:
    """Embeddings of held-out examples of up to ten classes, for the report's map."""
    if dataset.singles is None:
        return {}
    examples = next(
        each for each in (dataset.singles.test, dataset.singles.validation, dataset.singles.train) if len(each)
    )
    if len(examples) < 3 * len(np.unique(examples.y)) and len(dataset.singles.validation):
        examples = dataset.singles.validation
    shown = examples.take(np.isin(examples.y, np.unique(examples.y)[:10]))
    shown = shown.take(slice(None, None, -(-len(shown) // _MAPPED_EXAMPLES)))
    names = dataset.singles.outcome.classes
    return {"map": {"embeddings": embedder(model).outputs(shown), "labels": [names[y % len(names)] for y in shown.y]}}
