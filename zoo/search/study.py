"""A search: Optuna proposes settings, an executor tries them, and a journal on disk remembers them."""

import itertools
import statistics
import time
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from zoo._utils.console import say
from zoo._utils.names import STUDY
from zoo.config.fit import higher_is_better
from zoo.config.loading import changed
from zoo.config.merging import differences, flatten
from zoo.config.recipe import Recipe
from zoo.config.registry import traits_of
from zoo.data.examples import Dataset, Source
from zoo.errors import ZooError, import_extra
from zoo.parallel.executors import Executor
from zoo.search.space import Space
from zoo.search.trials import Result, run_trial
from zoo.tasks import task_of
from zoo.training.reading import dataset_for, source_for

MAX_TRIALS = 100_000
_FINISHED_BEFORE_PRUNING = 5
_FIRST_WORDS = b'{"op_code":'


@dataclass(frozen=True)
class Plan:
    trials: int | None = None
    seconds: float | None = None
    sampler: Literal["tpe", "random", "grid"] = "tpe"
    folds: int | None = None
    seeds: int = 1
    metric: str | None = None
    prune: bool = True


def is_search(folder: Path) -> bool:
    """Whether the folder has a journal of Optuna's, or what a kill has left of its first line."""
    if not (folder / STUDY).is_file():
        return False
    with (folder / STUDY).open("rb") as file:
        return _FIRST_WORDS.startswith(file.read(len(_FIRST_WORDS)))


class Study:
    def __init__(self, recipe: Recipe, space: Space, plan: Plan) -> None:
        self.optuna = import_extra("optuna", "search")
        self.optuna.logging.set_verbosity(self.optuna.logging.ERROR)
        if traits_of(recipe.model).get("member"):
            raise ZooError("search the members' recipe, and make the ensemble from the best one.")
        self.recipe, self.space, self.plan = changed(recipe, {"data.seed": recipe.seeded_data.seed}), space, plan
        self._source: Source = source_for(self.recipe)
        self._first_folds = self._folds(self.recipe)
        task = task_of(self._first_folds[0].outcome)
        self.metric = plan.metric or task.metrics[0]
        task.check_metrics([self.metric])
        if plan.metric:
            self.recipe = changed(self.recipe, {"fit.metrics": sorted({*recipe.fits[0].metrics, self.metric})})
        self._shared: dict[str, Any] = {}

    def _folds(self, recipe: Recipe) -> list[Dataset]:
        """The data of a trial. Its test split is taken away."""
        source = self._source if recipe.data == self.recipe.data else source_for(recipe)
        folds = [(index, self.plan.folds) for index in range(self.plan.folds)] if self.plan.folds else [None]
        datasets = [dataset_for(recipe, source, fold) for fold in folds]
        if not all(len(dataset.validation) for dataset in datasets):
            raise ZooError("a search needs validation examples. Set data.validation, or give fewer --folds.")
        return [replace(dataset, test=dataset.test.take(slice(0)), trained_on=None) for dataset in datasets]

    def open(self, folder: Path) -> None:
        journal = self.optuna.storages.journal
        path = folder / STUDY
        if path.exists():
            # A kill can leave half a line, and the journal's own lock file.
            with path.open("r+b") as file:
                file.truncate(file.read().rfind(b"\n") + 1)
            path.with_name(f"{STUDY}.lock").unlink(missing_ok=True)
        lock = journal.JournalFileOpenLock(str(path))  # The usual one is a link, which takes special rights on Windows.
        self.study = self.optuna.create_study(
            storage=self.optuna.storages.JournalStorage(journal.JournalFileBackend(str(path), lock)),
            study_name="zoo",
            direction="maximize" if higher_is_better(self.metric) else "minimize",
            load_if_exists=True,
        )
        seed, samplers = (self.recipe.seed + len(self.study.trials)) % 2**32, self.optuna.samplers
        with warnings.catch_warnings(action="ignore"):
            self.study.sampler = (
                samplers.TPESampler(seed=seed, constant_liar=True)
                if self.plan.sampler == "tpe"
                else samplers.RandomSampler(seed)
            )
        now = {key: str(value) for key, value in (flatten(self.recipe.table()) | self.space.dimensions).items()}
        now |= {key: str(getattr(self.plan, key)) for key in ("sampler", "folds", "seeds", "metric")}
        now["the data's fingerprint"] = self._source.fingerprint[:12]
        if changes := differences(self.study.user_attrs.get("settings", now), now):
            raise ZooError(f"{folder} began as another search: {changes}. Undo that, or start a new one.")
        self.study.set_user_attr("settings", now)

    def trials(self, *states: str) -> list[Any]:
        return [trial for trial in self.study.get_trials(deepcopy=False) if trial.state.name in states]

    def _bars(self) -> dict[int, float]:
        finished = self.trials("COMPLETE")
        if not self.plan.prune or len(finished) < _FINISHED_BEFORE_PRUNING:
            return {}
        marks = [trial.user_attrs["marks"] for trial in finished]
        return {int(key): statistics.median(each[key] for each in marks if key in each) for key in set().union(*marks)}

    def _proposals(self) -> Any:
        """Trials that a killed search left unfinished, and then new ones, until the budget of trials is used."""
        unfinished = self.trials("RUNNING")
        yield from (self.optuna.Trial(self.study, trial._trial_id) for trial in unfinished)
        made = len(self.trials("RUNNING", "COMPLETE", "PRUNED", "FAIL"))
        budget = self.plan.trials or (MAX_TRIALS if self.plan.seconds or self.plan.sampler == "grid" else 20)
        points = itertools.islice(
            self.space.grid() if self.plan.sampler == "grid" else itertools.repeat(None), made, budget
        )
        for point in points:
            if point and not self.trials("WAITING"):
                self.study.enqueue_trial(point)
            yield self.study.ask()

    def _submit(self, trial: Any, executor: Executor) -> Any:
        recipe = changed(self.recipe, self.space.settings(trial.params))
        key = f"{recipe.data} {recipe.wants_images}"
        if key not in self._shared:
            is_first = recipe.data == self.recipe.data and recipe.wants_images == self.recipe.wants_images
            folds = self._first_folds if is_first else self._folds(recipe)
            if [fold.facts.splits for fold in folds] != [fold.facts.splits for fold in self._first_folds]:
                raise ZooError("these settings hold out other examples, so the score would not compare.")
            self._shared[key] = executor.share(folds)
        return executor.submit(run_trial, self._shared[key], recipe, self.plan.seeds, self.metric, self._bars())

    def _record(self, trial: Any, result: Result) -> None:
        marks = {str(waypoint): value for waypoint, value in result.marks.items()}
        for key, value in (vars(result) | {"marks": marks}).items():
            trial.set_user_attr(key, value)
        states = self.optuna.trial.TrialState
        if result.error or result.pruned:
            self.study.tell(trial, state=states.FAIL if result.error else states.PRUNED)
            outcome = f"failed: {result.error}" if result.error else "pruned"
        else:
            self.study.tell(trial, mean := statistics.mean(result.scores))
            outcome = f"{self.metric} {mean:.4f}"
        settings = "  ".join(
            f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}"
            for key, value in trial.params.items()
        )
        say(f"trial {trial.number + 1}  {settings}  {outcome}")

    def run(self, executor: Executor) -> None:
        """No trial starts after the budget of time is used, and those under way are finished."""
        deadline = time.monotonic() + (self.plan.seconds or float("inf"))
        proposals = self._proposals()
        running: dict[Any, Any] = {}
        while True:
            while len(running) < executor.workers and time.monotonic() < deadline and (trial := next(proposals, None)):
                self.space.suggest(trial)
                try:
                    running[self._submit(trial, executor)] = trial
                except ZooError as error:
                    self._record(trial, Result(error=str(error)))
            if not running:
                return
            for job in executor.wait(list(running)):
                self._record(running.pop(job), job.result())
