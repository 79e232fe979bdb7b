"""One class for each example, out of any number."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from zoo._utils.console import say
from zoo._utils.libraries import keras
from zoo.config.data import Data
from zoo.config.fit import Fit
from zoo.data.examples import TRAIN, UNUSED, Dataset, Examples, Source
from zoo.data.labels import ANSWERS
from zoo.data.spec import DataSpec
from zoo.data.splits import Fold, split
from zoo.data.targets import TargetColumns, Targets
from zoo.engine.objective import Objective, loss_name, make_objective
from zoo.errors import ZooError, listing, unknown
from zoo.runs.card import Outcome, Scores
from zoo.runs.evidence import Evidence
from zoo.surgery.layer_names import Tensor
from zoo.tasks.base import Columns, Measures, Task, class_names, rounded
from zoo.tasks.chances import area, calibration_error, per_class, precision_recall_f1

_YES = ("1", "true", "yes", "y", "t", "positive", "same")


def _one_hot(y: Tensor, predicted: Tensor, _objective: Objective) -> tuple[Tensor, Tensor]:
    return keras.ops.cast(y[:, None] == np.arange(predicted.shape[-1], dtype=np.int32), "float32"), predicted


def _find(name: str, classes: list[str]) -> int | None:
    """A class by its name, or else in another letter case, or else as another way to say yes or no."""
    for key in (str, str.casefold, lambda text: ANSWERS.get(text.casefold(), text)):
        if len(places := [place for place, each in enumerate(classes) if key(each) == key(name)]) == 1:
            return places[0]
    return None


def trained_classes(source: Source, parts: np.ndarray, notes: list[str]) -> tuple[np.ndarray, list[str]]:
    """Number the classes that training has. Examples of any other class are taken out, with an account."""
    y, names = source.targets.y, np.array(source.targets.classes, object)
    in_use = np.bincount(y[parts != UNUSED], minlength=len(names))
    trained = np.bincount(y[parts == TRAIN], minlength=len(names)) > 0
    if (lacking := (in_use > 0) & ~trained).any():
        notes.append(
            f"Training has no example of the class {listing(names[lacking])}, so the {in_use[lacking].sum():,} "
            "held-out examples of it are not scored, and the model cannot predict it."
        )
        parts[lacking[y]] = UNUSED
    if (single := trained & (in_use == 1)).any():
        notes.append(f"Only one example of the class {listing(names[single])}: it is trained on, but not scored.")
    if trained.sum() < 2:
        raise ZooError(f'{source.name} has only one class to train on, "{listing(names[trained])}". Add a second.')
    return (np.cumsum(trained, dtype=np.int32) - 1)[y], names[trained].tolist()


class Multiclass(Task):
    name = "multiclass"
    activation = "softmax"
    metrics: ClassVar[tuple[str, ...]] = ("accuracy", "balanced_accuracy", "precision", "recall", "f1", "log_loss")
    other_metrics = ("top_3_accuracy", "top_5_accuracy", "roc_auc", "pr_auc", "calibration_error")
    plots: ClassVar[tuple[str, ...]] = ("confusion", "reliability")

    @classmethod
    def recognizes(cls, columns: TargetColumns) -> bool:
        columns.refuse_names()
        return True

    @classmethod
    def read(cls, columns: TargetColumns) -> Targets:
        y, classes = columns.labels
        return Targets(task=cls.name, y=y, classes=classes, names=columns.names, present=y >= 0)

    @classmethod
    def strata(cls, y: np.ndarray) -> np.ndarray:
        return y

    @classmethod
    def split(cls, source: Source, settings: Data, fold: Fold | None) -> np.ndarray:
        y, classes = source.targets.y, source.targets.classes
        places = [_find(name, classes) for name in settings.classes]
        if None in places:
            raise unknown("class", settings.classes[places.index(None)], classes, list_all=True)
        kept = np.isin(y, np.array(places)) if places else None
        return split(source, y, settings, fold, kept)

    @classmethod
    def settle(cls, source: Source, parts: np.ndarray, settings: Data, notes: list[str]) -> tuple[np.ndarray, Outcome]:
        """Two classes make a binary task, unless the recipe says otherwise."""
        y, classes = trained_classes(source, parts, notes)
        stated = _find(settings.positive, classes) if settings.positive else None
        if stated is None and settings.positive not in (None, "false", "none"):
            raise unknown("positive class", settings.positive, classes, list_all=True)
        if len(classes) > 2 and (settings.task == "binary" or stated is not None):
            raise ZooError(f"a binary task needs two classes, but there are {len(classes)}: {listing(classes, 10)}.")
        if len(classes) > 2 or settings.task == "multiclass":
            return y, Outcome(task="multiclass", classes=classes, targets=source.targets.names)
        rarer = classes[int(np.mean(y[parts == TRAIN]) <= 0.5)]
        usual = next((name for name in classes if name.casefold() in _YES), rarer)
        positive = usual if stated is None else classes[stated]
        return y, Outcome(task="binary", classes=classes, targets=source.targets.names, positive=positive)

    def to_score(self, examples: Examples, targets: Targets) -> Examples:
        """Classes are matched by name, or by number where the data has only numbers and the model has names."""
        known = {name: number for number, name in enumerate(self.outcome.classes)}
        numbers = [known[name] if name in known else _find(name, self.outcome.classes) for name in targets.classes]
        if set(numbers) == {None} and not any(name.isdigit() for name in known):
            numbers = [int(name) if name.isdecimal() and int(name) < len(known) else None for name in targets.classes]
        y = np.array([-1 if number is None else number for number in numbers], np.int32)[examples.y]
        strangers = listing(targets.classes[index] for index in np.unique(examples.y[y < 0]))
        if (y < 0).all():
            raise ZooError(f"the data's classes ({strangers}) are not the model's ({listing(self.outcome.classes)}).")
        if strangers:
            say(f"Not scored: {np.sum(y < 0):,} examples of classes that the model does not know: {strangers}.")
        return replace(examples, y=y).take(y >= 0)

    @classmethod
    def objective(cls, fit: Fit, spec: DataSpec, has_logits: bool) -> Objective:
        name = loss_name(fit, "categorical_crossentropy")
        # Under a softmax head, a loss of independent yes-or-no answers needs the probabilities.
        return make_objective(name, fit, _one_hot, has_logits and not name.startswith("binary"))

    @classmethod
    def stock_loss(cls, outputs: int) -> str:
        return "binary_crossentropy" if outputs == 1 else "sparse_categorical_crossentropy"

    @classmethod
    def of_foreign_model(cls, outputs: int, classes: list[str] | None, like: Outcome | None) -> Outcome:
        names = class_names(max(outputs, 2), classes, like)
        if len(names) > 2:
            return Outcome(task="multiclass", classes=names)
        return Outcome(task="binary", classes=names, positive=names[1], threshold=0.5)

    def as_numbers(self, y: np.ndarray) -> np.ndarray:
        return (y[:, None] == np.arange(len(self.outcome.classes))).astype(float)

    def as_logits(self, y: np.ndarray, spec: DataSpec) -> np.ndarray:
        return 2 * self.as_numbers(y)[:, -self.logit_count(spec.outputs) :] - 1

    def weighted(self, dataset: Dataset, fit: Fit) -> Dataset:
        if not fit.class_weight or dataset.singles:
            return super().weighted(dataset, fit)
        classes = self.outcome.classes
        sizes = np.bincount(dataset.train.y, minlength=len(classes))
        weights = 1 / np.maximum(sizes, 1) if fit.class_weight == "balanced" else np.ones(len(classes))
        for name, weight in {} if fit.class_weight == "balanced" else fit.class_weight.items():
            if (place := _find(name, classes)) is None:
                raise unknown("class in fit.class_weight", name, classes, list_all=True)
            weights[place] = weight
        if not weights @ sizes:
            raise ZooError("fit.class_weight is zero for every class.")
        weights = (weights * sizes.sum() / (weights @ sizes)).astype(np.float32)
        train, validation = (
            replace(each, weights=weights[each.y] * (1 if each.weights is None else each.weights))
            for each in (dataset.train, dataset.validation)
        )
        return replace(dataset, train=train, validation=validation)

    def _figures(self, y: np.ndarray, predicted: np.ndarray) -> dict[str, np.ndarray]:
        count = len(self.outcome.classes)
        right, true, said = (np.bincount(each, minlength=count) for each in (y[y == predicted], y, predicted))
        return {"examples": true, "said": said} | precision_recall_f1(right, true, said)

    def _summed_up(self, occurs: np.ndarray) -> np.ndarray:
        """The classes whose mean is the model's precision, recall or area."""
        return np.flatnonzero(occurs)

    def linked(self, outputs: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(per_class(outputs), 1e-15), dtype=np.float64)

    def unlinked(self, values: np.ndarray) -> np.ndarray:
        sizes = np.exp(values - values.max(axis=1, keepdims=True))
        return sizes / sizes.sum(axis=1, keepdims=True)

    def losses(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return -np.log(np.maximum(per_class(outputs)[np.arange(len(y)), y], 1e-15), dtype=np.float64)

    def measures(self, y: np.ndarray, outputs: np.ndarray) -> Measures:
        chances, predicted = per_class(outputs), self.decide(outputs)
        figures, of_true_class = self._figures(y, predicted), chances[np.arange(len(y)), y]
        present = figures["examples"] > 0
        classes = self._summed_up(present | (figures["said"] > 0))

        def mean_area(name: str) -> float:
            if present.sum() < 2:
                return np.nan
            return float(np.mean([area(name, y == k, chances[:, k]) for k in self._summed_up(present)]))

        return {
            "accuracy": lambda: np.mean(y == predicted),
            "balanced_accuracy": lambda: figures["recall"][present].mean() if present.sum() > 1 else np.nan,
            "precision": lambda: figures["precision"][classes].mean(),
            "recall": lambda: figures["recall"][classes].mean(),
            "f1": lambda: figures["f1"][classes].mean(),
            "log_loss": lambda: self.losses(y, outputs).mean(),
            "calibration_error": lambda: calibration_error(*self.claims(y, outputs)),
            "top_3_accuracy": lambda: np.mean((chances > of_true_class[:, None]).sum(axis=1) < 3),
            "top_5_accuracy": lambda: np.mean((chances > of_true_class[:, None]).sum(axis=1) < 5),
            "roc_auc": lambda: mean_area("roc_auc_score"),
            "pr_auc": lambda: mean_area("average_precision_score"),
        }

    def baseline(self, train_y: np.ndarray, y: np.ndarray) -> Scores:
        return {"majority_accuracy": float(np.mean(y == np.bincount(train_y).argmax()))}

    def beats_guessing(self, scores: Scores) -> bool:
        is_better = scores["accuracy"] > scores["majority_accuracy"] + 0.01
        finds_rare = scores.get("balanced_accuracy", 1) > 1 / len(self.outcome.classes) + 0.1
        return is_better or finds_rare or scores.get("roc_auc", 0) >= 0.6

    def headline(self, scores: Scores, y: np.ndarray) -> str:
        """Accuracy alone would flatter a model that ignores rare classes."""
        counts, classes = np.bincount(y, minlength=len(self.outcome.classes)), np.array(self.outcome.classes, object)
        if np.count_nonzero(counts) == 1:
            return f'set cannot judge the model, as all of it is "{classes[y[0]]}"'
        plain, balanced = f"accuracy {scores['accuracy']:.2%}", f"balanced accuracy {scores['balanced_accuracy']:.2%}"
        untested = f", with no example of {listing(classes[counts == 0], 3)}" if not counts.all() else ""
        if counts.max() >= 0.9 * len(y):
            return f"{balanced} ({plain}){untested}"
        return plain + (f" ({balanced})" if scores["accuracy"] > scores["balanced_accuracy"] + 0.1 else "") + untested

    def interval(self, y: np.ndarray, outputs: np.ndarray) -> str:
        """Wilson's, which unlike the bootstrap's stays honest at 100%."""
        share, pull = np.mean(self.decide(outputs) == y), 1.96**2 / len(y)
        middle, reach = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
        return f"{(middle - reach) / (1 + pull):.1%} to {(middle + reach) / (1 + pull):.1%}"

    def claims(self, y: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chances = per_class(outputs)
        return chances.max(axis=1), chances.argmax(axis=1) == y

    def constant_guess(self, train_y: np.ndarray) -> np.ndarray:
        return (np.bincount(train_y, minlength=len(self.outcome.classes)) / len(train_y))[None]

    def decide(self, outputs: np.ndarray) -> np.ndarray:
        return per_class(outputs).argmax(axis=1)

    def close_calls(self, outputs: np.ndarray) -> np.ndarray:
        second, first = np.sort(per_class(outputs), axis=1)[:, -2:].T
        return second > 0.88 * first

    def classify(self, outputs: np.ndarray) -> list[Any]:
        return [self.outcome.classes[index] for index in self.decide(outputs)]

    def columns(self, outputs: np.ndarray, top: int = 1, probabilities: bool = False) -> Columns:
        chances, rows, classes = per_class(outputs), np.arange(len(outputs)), self.outcome.classes
        ranked = self.decide(outputs)[:, None]
        if top > 1:
            is_decided = np.arange(len(classes)) == ranked
            ranked = np.argsort(-(chances + 2 * is_decided), axis=1, kind="stable")[:, :top]
        columns: Columns = {}
        for place, choices in enumerate(ranked.T, 1):
            suffix = f"_{place}" if place > 1 else ""
            columns[f"prediction{suffix}"] = [classes[index] for index in choices.tolist()]
            columns[f"confidence{suffix}"] = rounded(chances[rows, choices])
        return columns | (self.probability_columns(chances) if probabilities else {})

    def caption(self, y: Any) -> str:
        return self.outcome.classes[y]

    def confidence_in_mistakes(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        choices = self.decide(outputs)
        return per_class(outputs)[np.arange(len(y)), choices] * (choices != y)

    def doubts(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """How far the likeliest other class is ahead of the label, from 0 to 1 with a tie at one half."""
        chances, is_label = per_class(outputs).astype(np.float64), self.as_numbers(y) > 0
        return (1 + np.where(is_label, 0, chances).max(axis=1) - chances[is_label]) / 2

    def table(self, evidence: Evidence) -> list[dict[str, str]]:
        figures = self._figures(evidence.y, evidence.predicted)
        return [
            {"class": name, "examples": f"{figures['examples'][k]:,}"}
            | {heading: f"{figures[heading.lower()][k]:.1%}" for heading in ("precision", "recall", "F1")}
            for k, name in enumerate(self.outcome.classes)
        ]
