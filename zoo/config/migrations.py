"""Recipes of earlier formats, as today's."""

from zoo.config.merging import Table, merge, stage_tables
from zoo.config.recipe import FORMAT_VERSION
from zoo.errors import unknown

_FINDINGS = ("unfreezing_helps", "frozen_is_enough")


def migrated_recipe(table: Table) -> Table:
    """Format 1 said in each stage's `only_if` what `plans` says now."""
    table, stages = table | {"format_version": FORMAT_VERSION}, stage_tables(table)
    shared = table["fit"].pop("only_if", None) if isinstance(table.get("fit"), dict) else None
    conditions = [stage.pop("only_if", shared) for stage in stages]
    for condition in conditions:
        if condition not in (None, False, "none", *_FINDINGS):
            raise unknown("only_if", condition, _FINDINGS, list_all=True)
    if stages:
        table["stages"] = stages
    if set(conditions) & set(_FINDINGS):
        table["plans"] = {
            finding: [number for number, each in enumerate(conditions, 1) if each == finding or each not in _FINDINGS]
            for finding in _FINDINGS
        }
        if table["model"].get("centre") is False:
            table["model"]["centre"] = "auto"
    return table


def as_it_ran(table: Table) -> Table:
    """A run's recipe with the behaviour of the zoo that began it, so that its splits are made again as they were."""
    if table.get("format_version") == 1:
        earlier: Table = {
            "data": {"keep_copies_together": False, "classes_from": "top", "missing": []},
            "fit": {"undo_if_worse": False},
        }
        if isinstance(model := table.get("model"), dict) and "source" in model:
            earlier["model"] = {"input_range": model.get("input_range", "none")}
        return merge(table, earlier)
    return table
