from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from zoo._utils.libraries import keras, stock_settings
from zoo.config.data import Names
from zoo.config.loading import recorded_data
from zoo.config.options import InnerModel
from zoo.config.recipe import Recipe
from zoo.config.registry import register_model
from zoo.data.examples import Dataset
from zoo.data.named.catalogue import NAMED
from zoo.data.spec import DataSpec
from zoo.errors import ZooError, listing
from zoo.models.building import build_model
from zoo.models.hooks import Hooks
from zoo.models.loading import load
from zoo.runs.run import Run
from zoo.surgery.copying import Copier
from zoo.surgery.graph import graph_of
from zoo.surgery.layer_names import INPUTS, LOGITS, OUTPUT
from zoo.tasks import task_named


class _Members(Hooks):
    def earlier_runs(self, options: Mapping[str, Any]) -> list[Run]:
        return [Run(name) for name in options["runs"]]

    def with_data(self, recipe: Recipe) -> Recipe:
        """An ensemble of finished runs is scored on the first one's splits."""
        if not (runs := self.earlier_runs(recipe.model)):
            return recipe
        _require_alike(runs)
        data = recorded_data(runs[0].path)
        if data.source not in NAMED and recipe.data.source is None:
            raise ZooError("give --data, the data that the members were trained on, to score the ensemble.")
        source = data.source if data.source in NAMED else recipe.data.source
        return recipe.model_copy(update={"data": data.model_copy(update={"source": source})})

    def member_recipes(self, recipe: Recipe) -> list[Recipe]:
        """Members differ in their seeds, but share the splits, so that none trains on what the whole is scored on."""
        if recipe.model["runs"]:
            return []
        if "member" not in recipe.model:
            raise ZooError("an ensemble needs model.recipe, the members' recipe, or model.runs, a list of runs.")
        count, alike = recipe.model["members"], {"model": recipe.model["member"], "data": recipe.seeded_data}
        return [
            recipe.model_copy(
                update=alike | {"name": f"{recipe.name}_member{n + 1}", "seed": (recipe.seed * count + n) % 2**32}
            )
            for n in range(count)
        ]

    def from_members(self, members: list[Run], recipe: Recipe, dataset: Dataset) -> keras.Model:
        first = members[0].card
        if (dataset.input.shape, dataset.outcome.classes) != (first.input.shape, first.classes):
            raise ZooError(f"{dataset.facts.source} has other classes or inputs than the members.")
        return _combined([load(run.path) for run in members], dataset.spec, recipe.model["combine"])


def _require_alike(runs: list[Run]) -> None:
    if len(runs) < 2:
        raise ZooError("model.runs needs at least two runs.")
    first = runs[0].card
    for run in runs[1:]:
        if (run.card.task, run.card.classes) != (first.task, first.classes):
            theirs, ours = (listing(card.classes, 12) or card.task for card in (run.card, first))
            raise ZooError(f"the members' classes differ: {run.path} has {theirs}, but {runs[0].path} has {ours}.")
        if run.card.input != first.input:
            shapes = f"{run.card.input.shape} and {first.input.shape}"
            raise ZooError(
                f"the members' inputs differ in shape or preparation: {run.path} and {runs[0].path} take {shapes}."
            )


@register_model("ensemble", member="member", paths=("runs", "recipe"), hooks=_Members())
def ensemble(
    spec: DataSpec,
    *,
    members: Annotated[int, Field(ge=2, le=100)] = 3,
    member: InnerModel | None = None,
    runs: Names = (),
    combine: Literal["logits", "probabilities"] = "logits",
) -> keras.Model:
    """Several models as one, by summed logits or mean probabilities. A regression always takes the mean.

    The members are finished `runs`, or `members` models like `member`. In a recipe, `recipe = NAME` stands for
    that recipe's model as the member, and its data and training settings.
    """
    models = [load(run) for run in runs] or [build_model(member or {"builder": "mlp"}, spec) for _ in range(members)]
    return _combined(models, spec, combine)


@stock_settings()
def _combined(models: Sequence[keras.Model], spec: DataSpec, combine: str) -> keras.Model:
    inputs = [keras.Input(spec.input_shape, name=name) for name in INPUTS[: len(models[0].inputs)]]
    task = task_named(spec.task)
    by_logits = combine == "logits" and task.sums_logits
    parts = []
    for number, model in enumerate(models, 1):
        graph = graph_of(model)
        if by_logits:
            if not (logits := graph.last_named(LOGITS)):
                raise ZooError(f'member {number} has no layer named "logits". Set model.combine = "probabilities".')
            graph = graph.up_to(logits.outputs[0])
        copier = Copier(lambda step, number=number: f"member{number}_{step.layer.name}")  # type: ignore[misc]
        parts.append(copier.lay(graph, inputs)[graph.output])
    if by_logits:
        output = task.output(keras.layers.Add(name=LOGITS)(parts), spec)
    else:
        output = keras.layers.Average(name=OUTPUT)(parts)
    return keras.Model(inputs if len(inputs) > 1 else inputs[0], output, name="ensemble")
