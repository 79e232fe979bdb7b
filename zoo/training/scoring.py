"""Scoring a trained model on the held-out splits, and writing its card."""

from collections.abc import Sequence

import numpy as np

from zoo._utils import machine
from zoo._utils.libraries import keras, stock_settings
from zoo._utils.names import TRAINED_ON
from zoo.config.recipe import Recipe
from zoo.data.examples import Dataset, Examples
from zoo.runs.card import Card, Member, Scores
from zoo.runs.run import Run
from zoo.surgery.graph import graph_of
from zoo.surgery.layer_names import FIXED
from zoo.tasks import task_of
from zoo.tasks.base import Task
from zoo.training.trained import Trained

type Outputs = dict[str, np.ndarray]
"""The model's outputs on each held-out split, by its name."""
_FEW_EXAMPLES, _MOST_TO_TUNE_ON = 1000, 20_000
_USELESS = (
    "On the held-out examples the model is no better than a constant guess, beyond what luck explains. The inputs may "
    "not tell the target. If the loss rose or stalled, try another fit.learning_rate."
)


def _is_fair(split: str, dataset: Dataset, members: Sequence[Run]) -> bool:
    """Not if a member split the same data another way, and does not remember which examples it trained on."""
    unsure = [run.card.data for run in members if not (run.path / TRAINED_ON).is_file()]
    on_same_data = [facts for facts in unsure if facts.fingerprint == dataset.facts.fingerprint]
    return all(facts.splits[split] == dataset.facts.splits[split] for facts in on_same_data)


def outputs_on(trained: Trained, examples: Examples, task: Task) -> np.ndarray:
    """A frozen backbone's stored features may be in bfloat16. Close calls are then settled as the saved model would."""
    from zoo.engine.evaluation import Evaluator
    from zoo.engine.frozen import frozen_backbone
    from zoo.engine.passes import forward_of

    if not (frozen := frozen_backbone(graph_of(trained.model))):
        return Evaluator(forward_of(trained.model)).outputs(examples)
    outputs = frozen.outputs(examples, trained.half)
    if trained.half and (close := task.close_calls(outputs)).any():
        outputs[close] = frozen.outputs(examples.take(close), half=False)
    return outputs


@stock_settings()
def held_out_outputs(trained: Trained, dataset: Dataset) -> Outputs:
    """This is the one time that the test set is read."""
    task, known = task_of(dataset.outcome), {} if trained.left_out is None else {"validation": trained.left_out}
    fair = [split for split in dataset.held_out if _is_fair(split, dataset, trained.members)]
    return {
        split: known[split] if split in known else outputs_on(trained, dataset.held_out[split], task) for split in fair
    }


def tuning_outputs(trained: Trained, dataset: Dataset, outputs: Outputs) -> tuple[Examples, np.ndarray]:
    """What decisions are fitted on: the validation examples or, with none at all, some that were trained on."""
    if "validation" in outputs:
        return dataset.validation, outputs["validation"]
    if trained.tuning and trained.left_out is not None:
        return trained.tuning, trained.left_out
    examples = (trained.tuning or dataset.train).thinned(_MOST_TO_TUNE_ON)
    return examples, outputs_on(trained, examples, task_of(dataset.outcome))


def fitted_task(recipe: Recipe, trained: Trained, dataset: Dataset, outputs: Outputs) -> Task:
    """The task with its rule for decisions."""

    def tuning() -> tuple[np.ndarray, np.ndarray]:
        examples, found = tuning_outputs(trained, dataset, outputs)
        return examples.y, found

    return task_of(task_of(dataset.outcome).fitted(trained.model, tuning, recipe.data.threshold))


def headline_of(task: Task, y: np.ndarray, outputs: np.ndarray, scores: Scores, is_result: bool) -> str:
    """A result from few examples says how far it can be trusted."""
    interval = task.interval(y, outputs) if is_result and 1 < len(y) < _FEW_EXAMPLES else ""
    metric = task.metrics[0].replace("_", " ").replace("rmse", "RMSE")
    return task.headline(scores, y) + (f" (95% interval of the {metric}: {interval})" if interval else "")


def zero_share(model: keras.Model) -> float:
    kernels = [weight.numpy() for weight in model.weights if len(weight.shape) > 1 and FIXED not in weight.path]
    return 1 - sum(map(np.count_nonzero, kernels)) / sum(kernel.size for kernel in kernels) if kernels else 0.0


def _beats_guessing(task: Task, dataset: Dataset, outputs: Outputs, scores: Scores) -> bool:
    """Its outputs must follow the held-out targets more closely than they would by luck, once in 200 times.

    The measure is their covariance, whose variance over all shuffles of the examples has a closed form.
    """
    y = np.concatenate([dataset.held_out[split].y for split in outputs])
    some = slice(None, None, -(-len(y) * task.width // 4_000_000))
    targets, found = task.as_numbers(y[some]), np.concatenate(list(outputs.values()))[some]
    targets = targets[:, -found.shape[1] :]  # One sigmoid stands for the second of two classes.
    targets, found = (each - each.mean(axis=0, dtype=np.float64) for each in (targets, found))
    is_tall = len(found) > found.shape[1]
    spread = np.sum((targets.T @ targets) * (found.T @ found)) if is_tall else np.sum((targets @ found.T) ** 2)
    shuffles = max(len(found) - 1, 1)
    needed = min(2.6, 0.7 * shuffles**0.5)  # A handful of examples cannot reach more.
    is_testable = bool(targets.any())
    return not is_testable or (
        np.sum(targets * found) > needed * (spread / shuffles) ** 0.5 and task.beats_guessing(scores)
    )


def make_card(recipe: Recipe, dataset: Dataset, trained: Trained, outputs: Outputs, task: Task | None = None) -> Card:
    """`task` has its rule for decisions, if that was fitted on other examples than this model's."""
    task = task or fitted_task(recipe, trained, dataset, outputs)
    names = dict.fromkeys([*task.metrics, *(name for fit in recipe.fits for name in fit.metrics)])
    metrics, notes = {}, [*dataset.notes, *trained.record.notes]
    for split, examples in dataset.held_out.items():
        if split in outputs:
            metrics[split] = task.score(examples.y, outputs[split], names) | task.baseline(dataset.train.y, examples.y)
        else:
            notes.append(f"There is no {split} score, because the members did not all hold out the same examples.")
    if metrics and not _beats_guessing(task, dataset, outputs, list(metrics.values())[-1]):
        notes.append(_USELESS)
    members = [
        Member(name=f"{n}: {run.card.name}, seed {run.card.seed}", metrics=run.metrics, headlines=run.card.headlines)
        for n, run in enumerate(trained.members, 1)
    ]
    return Card(
        **dict(task.outcome),
        name=recipe.name,
        description=recipe.description,
        input=dataset.input,
        metrics=metrics,
        headlines={
            split: headline_of(task, dataset.held_out[split].y, outputs[split], scores, split == "test")
            for split, scores in metrics.items()
        },
        seed=recipe.seed,
        data=dataset.facts,
        parameters=trained.model.count_params(),
        zero_share=zero_share(trained.model),
        members=members,
        notes=notes,
        versions=machine.versions(),
        hardware=machine.hardware(),
    )
