"""Gathering what a run keeps in order to say when an input is unfamiliar, how far off it may be, and why."""

import numpy as np

from zoo._utils.libraries import stock_settings
from zoo.data.examples import Dataset, Examples
from zoo.data.tables.encoding import Encoding
from zoo.data.tables.samples import in_memory
from zoo.surgery.blocks import embedding_step, own_features_step
from zoo.surgery.graph import graph_of
from zoo.surgery.layer_names import EMBEDDING, OWN_FEATURES
from zoo.tasks import task_of
from zoo.training.resampling import Pooled
from zoo.training.scoring import Outputs, outputs_on, tuning_outputs
from zoo.training.trained import Trained
from zoo.trust import intervals, pictures
from zoo.trust.contributions import Background, background
from zoo.trust.knowledge import Knowledge
from zoo.trust.rows import known_rows

_WORK_FOR_THE_AVERAGE, _PICTURES_OF_INK = 2 * 10**9, 2500


def _embeddings(trained: Trained, examples: Examples) -> np.ndarray | None:
    """Of a backbone's stages, only its own features: once centred, strange pictures look like any others."""
    from zoo.engine.frozen import frozen_backbone, outputs_of

    graph = graph_of(trained.model)
    step = (own := own_features_step(graph)) or embedding_step(graph)
    is_named_in_onnx = step and step.layer in trained.model.layers and len(graph.inputs) == 1
    if not (step and is_named_in_onnx and len(step.output_shape) == 1 and len(examples)):
        return None
    if own and (frozen := frozen_backbone(graph)):
        return frozen.features(examples, trained.half).x[:, -own.output_shape[0] :]
    return outputs_of(graph.up_to(step.outputs[0]), examples, trained.half)


def _pictures(trained: Trained, dataset: Dataset) -> pictures.KnownPictures | None:
    if dataset.input.ink_box:
        train = (dataset.singles or dataset).train.thinned(_PICTURES_OF_INK)
        return pictures.by_strokes(train.x) if len(train) >= 100 else None
    train = dataset.train.thinned(pictures.MOST_EXAMPLES)
    held_out = dataset.validation.thinned(0 if dataset.validation is dataset.train else pictures.MOST_EXAMPLES // 4)
    if (found := _embeddings(trained, train + held_out)) is None:
        return None
    return pictures.by_embeddings(found[: len(train)], dataset.copies_of(train), found[len(train) :])


def _errors(trained: Trained, dataset: Dataset, outputs: Outputs, pooled: Pooled | None) -> intervals.Errors | None:
    if pooled:
        examples, found = Examples(dataset.train.source, pooled.rows, pooled.y), pooled.outputs
    elif "validation" in outputs or trained.tuning:
        examples, found = tuning_outputs(trained, dataset, outputs)
    else:
        return None
    some = np.arange(0, len(examples), -(-len(examples) // intervals.MOST_EXAMPLES))
    if len(some) < 5:
        return None
    return intervals.measured_errors(examples.y[some], found[some], _embeddings(trained, examples.take(some)))


def _background(trained: Trained, dataset: Dataset) -> Background:
    """The average is taken over more rows of a light model, which for a linear one is nearly always all."""
    some = in_memory(dataset.train, int(np.clip(_WORK_FOR_THE_AVERAGE // trained.model.count_params(), 1000, 100_000)))
    return background(some.x, outputs_on(trained, some, task_of(dataset.outcome)))


@stock_settings()
def gather_knowledge(trained: Trained, dataset: Dataset, outputs: Outputs, pooled: Pooled | None) -> Knowledge:
    is_table = dataset.input.kind == "table"
    return Knowledge(
        value=OWN_FEATURES if own_features_step(graph_of(trained.model)) else EMBEDDING,
        pictures=_pictures(trained, dataset) if dataset.input.kind == "image" else None,
        rows=known_rows(in_memory(dataset.train, 50_000), Encoding(dataset.input.columns)) if is_table else None,
        errors=_errors(trained, dataset, outputs, pooled) if task_of(dataset.outcome).has_intervals else None,
        background=_background(trained, dataset) if is_table else None,
    )
