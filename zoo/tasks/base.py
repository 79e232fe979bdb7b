"""What every task provides, in the order in which a run needs it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from zoo._utils.libraries import keras
from zoo.config import registry
from zoo.config.data import Data, Threshold
from zoo.config.fit import Fit
from zoo.data.examples import Dataset, Examples, Source
from zoo.data.spec import DataSpec
from zoo.data.splits import Fold, split
from zoo.data.targets import TargetColumns, Targets
from zoo.engine.objective import Objective
from zoo.engine.own_metrics import own_metric
from zoo.errors import ZooError
from zoo.runs.card import Outcome, Scores
from zoo.runs.evidence import EmbeddingMap, Evidence
from zoo.surgery.layer_names import INPUTS, OUTPUT, Tensor

type Columns = dict[str, Any]
"""Columns of predictions by their names, each with one cell for each input."""
type Tuning = Callable[[], tuple[np.ndarray, np.ndarray]]
"""Gives targets and outputs to fit decisions on, held-out ones if there are any."""
type Measures = dict[str, Callable[[], float]]


@dataclass(frozen=True)
class Exercise:
    """What a stage trains. Usually that is the model itself, on the data set as it is."""

    model: keras.Model
    dataset: Dataset
    fit: Fit
    validate: Callable[[list[str]], Scores] | None = None
    """The loss and the named metrics, in place of scoring `model` on the validation split."""
    judge: Task | None = None
    """The task whose metrics `validate` gives, where the exercise's own has others."""


def rounded(values: np.ndarray) -> list[float]:
    return values.astype(np.float64).round(6).tolist()


def class_names(count: int, given: list[str] | None, like: Outcome | None) -> list[str]:
    """The given names, or else those of a like model, or else numbers."""
    usual = like.classes if like and len(like.classes) == count else [str(number) for number in range(count)]
    names = usual if given is None else given
    if len(set(names)) != count or len(names) != count:
        raise ZooError(f"the model has {count} classes, but {len(set(names))} different names were given.")
    return names


class Task(ABC):
    """The class reads targets and makes the head. An instance knows one model's classes and thresholds too."""

    name: ClassVar[str]
    inputs: ClassVar[tuple[str, ...]] = INPUTS[:1]
    activation: ClassVar[str]
    metrics: ClassVar[tuple[str, ...]]
    """Those that the card gets. The first is the main one."""
    other_metrics: ClassVar[tuple[str, ...]] = ()
    loss_metric: ClassVar[str] = "log_loss"
    """A smooth figure, which settles ties in the main one."""
    sums_logits: ClassVar[bool] = True
    """Whether an ensemble may add up its members' logits."""
    plots: ClassVar[tuple[str, ...]] = ()
    """The report's plots, by their names in `report/pictures.py`."""
    mistakes_title: ClassVar[str] = "The most confident mistakes"

    has_thresholds: ClassVar[bool] = False
    """Whether `data.threshold` applies."""
    has_intervals: ClassVar[bool] = False

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome

    # Reading and splitting.

    @classmethod
    def check(cls, settings: Data, fits: Sequence[Fit]) -> None:
        """Refuse the keys that are another task's."""
        if settings.hold_out == "classes" or settings.turned_classes:
            raise ZooError("data.hold_out and data.turned_classes are for the two_tower builder.")
        if any(fit.loss.name == "cosine_classifier" for fit in fits):
            raise ZooError("the cosine_classifier loss is for the two_tower builder.")

    @classmethod
    def recognizes(cls, columns: TargetColumns) -> bool:
        """Whether these targets are this task's, where the recipe does not say."""
        return False

    @classmethod
    @abstractmethod
    def read(cls, columns: TargetColumns) -> Targets: ...

    @classmethod
    def strata(cls, y: np.ndarray) -> np.ndarray:
        """A number from 0 for each example. The splits get each number in the same proportion."""
        return np.zeros(len(y), np.int8)

    @classmethod
    def split(cls, source: Source, settings: Data, fold: Fold | None) -> np.ndarray:
        """The split that each example goes to."""
        if settings.classes or settings.per_class or settings.validation_per_class:
            raise ZooError(f"data.classes and data.per_class need one class an example, but this is {cls.name}.")
        return split(source, cls.strata(source.targets.y), settings, fold)

    @classmethod
    @abstractmethod
    def settle(cls, source: Source, parts: np.ndarray, settings: Data, notes: list[str]) -> tuple[np.ndarray, Outcome]:
        """The targets as training takes them, and what the outputs will mean. It may take examples out of `parts`."""

    def arrange(self, dataset: Dataset, settings: Data) -> Dataset:
        """The last word on a data set that is split and encoded."""
        return dataset

    def made_robust(self, dataset: Dataset) -> Dataset:
        """For a builder that is not bound to be a textbook's: the targets in the form that is safest to learn."""
        return dataset

    def to_score(self, examples: Examples, targets: Targets) -> Examples:
        """New examples with their targets in this model's terms."""
        return examples

    @property
    def width(self) -> int:
        """How many columns the model returns."""
        return len(self.outcome.classes)

    @property
    def summary(self) -> str:
        return f"{self.width} classes"

    # The head and the loss.

    @classmethod
    def logit_count(cls, outputs: int) -> int:
        return outputs

    @classmethod
    def output(cls, logits: Tensor, spec: DataSpec) -> Tensor:
        return keras.layers.Activation(cls.activation, name=OUTPUT)(logits)

    @classmethod
    @abstractmethod
    def objective(cls, fit: Fit, spec: DataSpec, has_logits: bool) -> Objective: ...

    @classmethod
    @abstractmethod
    def stock_loss(cls, outputs: int) -> str:
        """What plain Keras would be compiled with."""

    @classmethod
    @abstractmethod
    def of_foreign_model(cls, outputs: int, classes: list[str] | None, like: Outcome | None) -> Outcome:
        """What the outputs of a model that was trained elsewhere mean."""

    # Training, and what is fitted after it.

    def as_numbers(self, y: np.ndarray) -> np.ndarray:
        """The targets as columns that a linear model can be fitted to."""
        return y - y.mean(axis=0)

    def as_logits(self, y: np.ndarray, spec: DataSpec) -> np.ndarray:
        """The targets as a column for each logit, such that a multiple of them is a right answer."""
        return 2.0 * y.reshape(len(y), -1) - 1

    def weighted(self, dataset: Dataset, fit: Fit) -> Dataset:
        """With the stage's class weights on the training and validation examples."""
        if fit.class_weight:
            raise ZooError(f"fit.class_weight needs one class an example, but this is {self.name}.")
        return dataset

    def exercises(self, model: keras.Model, dataset: Dataset, fits: Sequence[Fit], seed: int) -> list[Exercise]:
        return [Exercise(model, dataset, fit) for fit in fits]

    def set_last_layer(self, model: keras.Model, dataset: Dataset, last: Exercise) -> None:
        """Once the stages are done, for a task whose exercises leave that layer unfit."""
        return

    def fitted(self, model: keras.Model, tuning: Tuning, rule: Threshold = "auto") -> Outcome:
        """The outcome with its rule for decisions."""
        return self.outcome

    def with_threshold(self, threshold: float) -> Outcome:
        raise ZooError(f"a threshold is for two classes or for tags, but this model is {self.name}.")

    def linked(self, outputs: np.ndarray) -> np.ndarray:
        """The outputs on the scale where models are mixed and calibrated: as logits, or else as they are."""
        return outputs

    def unlinked(self, values: np.ndarray) -> np.ndarray:
        return values

    # Scores.

    @abstractmethod
    def losses(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Each example's share in `loss_metric`."""

    def loss(self, examples: Examples, outputs: np.ndarray) -> float:
        """With the examples' weights."""
        return float(np.mean(self.losses(examples.y, outputs) * (1 if examples.weights is None else examples.weights)))

    @abstractmethod
    def measures(self, y: np.ndarray, outputs: np.ndarray) -> Measures: ...

    def score(self, y: np.ndarray, outputs: np.ndarray, names: Iterable[str]) -> Scores:
        """The named metrics. One that these examples leave undefined, such as R² of one row, is left out."""
        measures = self.measures(y, outputs)
        values = {name: float(measures[name]()) if name in measures else self._own(name, y, outputs) for name in names}
        return {name: value for name, value in values.items() if np.isfinite(value)}

    def _own(self, name: str, y: np.ndarray, outputs: np.ndarray) -> float:
        """A registered metric. It gets the targets in the shape of the outputs."""
        return own_metric(name, y.reshape(outputs.shape) if y.size == outputs.size else self.as_numbers(y), outputs)

    def loss_of_scores(self, scores: Scores) -> float:
        """`loss_metric`, from the metrics that a card has."""
        return scores[self.loss_metric]

    def check_metrics(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in ("loss", *self.metrics, *self.other_metrics, *registry.metrics.entries):
                raise ZooError(f'the metric "{name}" does not suit a {self.name} task.')

    def baseline(self, train_y: np.ndarray, y: np.ndarray) -> Scores:
        """Scores of a constant guess, for the card."""
        return {}

    @abstractmethod
    def beats_guessing(self, scores: Scores) -> bool: ...

    @abstractmethod
    def headline(self, scores: Scores, y: np.ndarray) -> str: ...

    def interval(self, y: np.ndarray, outputs: np.ndarray) -> str:
        """In words, where the main metric would lie 19 times in 20 on other such examples. By the bootstrap."""
        name, draws = self.metrics[0], np.random.default_rng(0).integers(len(y), size=(200, len(y)))
        values = [self.score(y[rows], outputs[rows], [name]).get(name, np.nan) for rows in draws]
        ends = () if np.isnan(values).all() else np.nanquantile(values, [0.025, 0.975])
        return " to ".join(f"{end:,.0f}" if 1e3 <= end < 1e12 else f"{end:.3g}" for end in ends)

    def claims(self, y: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities that the model states, and whether each came true."""
        raise NotImplementedError

    def constant_guess(self, train_y: np.ndarray) -> np.ndarray:
        """One row of outputs."""
        return train_y.mean(axis=0, keepdims=True)

    # Prediction.

    def given(self, inputs: Any, other: Any) -> list[Any]:
        """A caller's arguments as one for each input of the model."""
        if other is not None:
            raise ZooError("this model takes one input at a time. Put several in a list.")
        return [inputs]

    def group_files(self, names: list[str]) -> Iterator[list[list[str]]]:
        """A command's files in groups that succeed or fail together, each with a list for each input of the model."""
        yield [names]

    @abstractmethod
    def decide(self, outputs: np.ndarray) -> np.ndarray:
        """The answers, in the form of the targets."""

    @abstractmethod
    def classify(self, outputs: np.ndarray) -> list[Any]: ...

    @abstractmethod
    def columns(self, outputs: np.ndarray, top: int = 1, probabilities: bool = False) -> Columns: ...

    def probability_columns(self, chances: np.ndarray) -> Columns:
        return {
            f"probability_{name}": rounded(each) for name, each in zip(self.outcome.classes, chances.T, strict=True)
        }

    def explained(self, outputs: np.ndarray) -> np.ndarray:
        """For each row, the column that a reason is given for."""
        return outputs.argmax(axis=1)

    def close_calls(self, outputs: np.ndarray) -> np.ndarray:
        """Which answers a little rounding could change."""
        return np.zeros(len(outputs), bool)

    def agreement(self, found: np.ndarray, expected: np.ndarray) -> float:
        """The share of the answers that a coarser copy of the model has kept."""
        return float(np.mean(self.decide(found) == self.decide(expected)))

    # The report.

    @abstractmethod
    def caption(self, y: Any) -> str:
        """One example's target, or its answer, in words."""

    def confidence_in_mistakes(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """For each example, how sure the model is of a wrong answer. 0 where there is none."""
        return np.zeros(len(y))

    def doubts(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """From 0 to 1, how much held-out outputs speak against each example's target."""
        losses = self.losses(y, outputs)
        return losses / (losses + 20 * np.median(losses) + 1e-30)

    def how_wrong(self, confidence: float) -> str:
        return f"{confidence:.0%} sure"

    def table(self, evidence: Evidence) -> list[dict[str, str]]:
        """Figures for each class, as rows of cells by their headings."""
        return []

    def embedding_map(self, model: keras.Model, dataset: Dataset, fit: Fit) -> EmbeddingMap | None:
        return None
