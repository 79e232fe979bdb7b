"""A task owns all that differs between kinds of answer. No file outside this folder asks which one it has."""

from zoo._utils.libraries import keras
from zoo.data.targets import TargetColumns, Targets
from zoo.errors import ZooError, unknown
from zoo.runs.card import Outcome
from zoo.surgery.blocks import last_activation
from zoo.tasks.base import Task
from zoo.tasks.binary import Binary
from zoo.tasks.multiclass import Multiclass
from zoo.tasks.multilabel import Multilabel
from zoo.tasks.pairs import Pairs
from zoo.tasks.regression import Regression

# In the order in which they are asked whether they recognize a target.
TASKS: dict[str, type[Task]] = {task.name: task for task in (Multilabel, Regression, Multiclass, Binary, Pairs)}


def task_named(name: str) -> type[Task]:
    if name not in TASKS:
        raise unknown("task", name, TASKS, list_all=True)
    return TASKS[name]


def task_of(outcome: Outcome) -> Task:
    """The task of a data set or of a card, with its classes and thresholds."""
    return task_named(outcome.task)(outcome)


def task_for_head(activation: str | None, outputs: int) -> type[Task]:
    """The task that a last layer is for. One output cannot be a softmax, so it is a sigmoid."""
    if outputs == 1 and activation in ("softmax", "sigmoid"):
        return Binary
    return next((task for task in TASKS.values() if task.activation == activation), Regression)


def task_for_model(model: keras.Model) -> type[Task]:
    """The task of a model that was trained elsewhere, by its inputs and its last activation."""
    if len(model.inputs) > 1:
        return Pairs
    return task_for_head(*last_activation(model))


def read_targets(wanted: str, columns: TargetColumns) -> Targets:
    """The targets as the wanted task reads them or, for "auto", the first task that recognizes them."""
    if wanted == "auto":
        wanted = next(name for name, task in TASKS.items() if task.recognizes(columns))
    if columns.inputs > len(task_named(wanted).inputs):
        raise ZooError(f'{columns.where} lists pairs, which need the two_tower builder. Use the recipe "pairs".')
    return task_named(wanted).read(columns)
