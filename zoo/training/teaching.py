"""Distillation: a small model learns to give a larger one's answers and features.

The teacher is asked once about each training picture, each unlabelled one, and some augmented views of them. Its
features say far more about a picture than a label does, which is what lets a few hundred pictures train a backbone.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from zoo._utils.libraries import keras, seeded
from zoo.config.fit import Augment, Fit, Loss
from zoo.config.loading import load_recipe
from zoo.config.recipe import Recipe
from zoo.data.disk import spooled
from zoo.data.examples import Examples
from zoo.engine.augment import Augmenter
from zoo.engine.evaluation import Evaluator
from zoo.engine.frozen import outputs_of
from zoo.engine.passes import graph_forward
from zoo.engine.ridge import fit_ridge
from zoo.engine.strategy import uses_bfloat16
from zoo.errors import ZooError
from zoo.runs.card import Outcome, Scores
from zoo.surgery.graph import graph_of
from zoo.surgery.layer_names import FEATURES, LOGITS
from zoo.tasks.base import Exercise
from zoo.training.stage import Stage
from zoo.training.trained import Trained

_VIEWS = Augment(crop=0.4, stretch=0.15, rotate=10, flip=True)
"""These may change a picture's class, since the teacher answers for the view itself."""
_MOST_DIRECTIONS, _EXAMPLES_TO_START_FROM = 256, 2000


def teachers_recipe(recipe: Recipe, fit: Fit) -> Recipe:
    teacher = load_recipe(str(fit.teacher), {"seed": recipe.seed})
    if any(each.teacher for each in teacher.fits):
        raise ZooError(f'the teacher "{fit.teacher}" has a teacher itself. Name one that learns from the labels.')
    return teacher.model_copy(update={"data": recipe.data})


def _views(stage: Stage) -> Examples:
    """The plain pictures, and then the augmented ones."""
    dataset, fit = stage.dataset, stage.fit
    sets, described = [dataset.train, *filter(None, [dataset.unlabelled])], dataset.input
    dtype, total = dataset.train.source.dtype.type, sum(map(len, sets))
    augmenter = Augmenter(_VIEWS, described.shape, described.white, (*stage.seed, 2))

    def blocks() -> Iterator[np.ndarray]:
        yield from (batch.x.astype(dtype) for examples in sets for batch in examples.batches(64))
        rng, done = np.random.default_rng([*stage.seed, 3]), 0
        for examples in sets:
            chosen = np.resize(rng.permutation(len(examples)), fit.views * len(examples) // total)
            for batch in examples.take(chosen).batches(64):
                yield np.asarray(augmenter.apply(batch.x, augmenter.draw(done, len(batch)))).astype(dtype)
                done += len(batch)

    source = spooled(blocks(), described.shape, dtype)
    return Examples(source, rows := np.arange(len(source), dtype=np.int32), rows)


def _features_and_logits(model: keras.Model, views: Examples, half: bool) -> tuple[np.ndarray, np.ndarray]:
    graph = graph_of(model)
    if not ((features := graph.last_named(FEATURES)) and (head := graph.last_named(LOGITS))):
        raise ZooError('a teacher and its student each need the layers "features" and "logits", which zoo.head makes.')
    found = outputs_of(graph.up_to(features.outputs[0]), views, half)
    kernel, bias = head.layer.get_weights()
    return found, found @ kernel + bias


def _strongest(features: np.ndarray) -> np.ndarray:
    """Their principal components, with a variance of 1 in all."""
    centred = features - features.mean(axis=0)
    some = centred[:: -(-len(centred) // _EXAMPLES_TO_START_FROM)]
    found = centred @ np.linalg.svd(some, full_matrices=False)[2][:_MOST_DIRECTIONS].T
    return found / max(float(np.sqrt(found.var(axis=0).sum())), 1e-6)


def lesson(stage: Stage, teacher: Trained) -> Exercise:
    """A regression on the teacher's logits and features, which count alike. The layer for the latter is not saved."""
    if stage.dataset.input.kind != "image":
        raise ZooError("fit.teacher is for models of pictures.")
    model, dataset, views = stage.model, stage.dataset, _views(stage)
    features, logits = _features_and_logits(teacher.model, views, teacher.half)
    size = max(float(np.sqrt(logits.var(axis=0).sum())), 1e-6)
    targets, width = np.hstack([logits / size, _strongest(features)], dtype=np.float32), logits.shape[1]

    head, layers = model.get_layer(LOGITS), keras.layers
    with seeded(stage.seed[0]):
        mimic = layers.Dense(targets.shape[1] - width, name="head_mimic")
        parts = [layers.Rescaling(1 / size, name="head_size")(head.output), mimic(model.get_layer(FEATURES).output)]
    student = keras.Model(model.inputs[0], layers.Concatenate(name="head_lesson")(parts))

    # Both layers start from their best fit to the features as they are, so that the backbone is not pulled about.
    some = np.arange(0, len(views), -(-len(views) // _EXAMPLES_TO_START_FROM))
    start = fit_ridge(
        _features_and_logits(model, views.take(some), uses_bfloat16(stage.fit.precision))[0], targets[some]
    )
    head.set_weights([size * start.kernel[:, :width], size * start.bias[:width]])
    mimic.set_weights([start.kernel[:, width:], start.bias[width:]])

    evaluator = Evaluator(graph_forward(graph_of(model)))

    def validate(metrics: list[str]) -> Scores:
        task = stage.task
        scores = task.score(dataset.validation.y, evaluator.outputs(dataset.validation), [task.loss_metric, *metrics])
        return {"loss": scores.pop(task.loss_metric), **scores}

    taught = replace(
        dataset,
        train=replace(views, y=targets),
        validation=dataset.validation.take(slice(0)),
        spec=replace(dataset.spec, task="regression", outputs=targets.shape[1], target_scale=targets.shape[1] ** -0.5),
        outcome=Outcome(task="regression", targets=[str(number) for number in range(targets.shape[1])]),
    )
    fit = stage.fit.model_copy(update={"loss": Loss(), "metrics": (), "class_weight": None})
    return Exercise(student, taught, fit, validate if len(dataset.validation) else None, judge=stage.task)
