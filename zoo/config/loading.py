"""From a recipe's name or file, and overrides, to a checked `Recipe`."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from zoo._utils.names import RECIPE
from zoo.config.data import Data
from zoo.config.fit import Fit
from zoo.config.merging import Table, apply_overrides, merge, stage_tables
from zoo.config.migrations import as_it_ran, migrated_recipe
from zoo.config.options import resolve_model, with_paths
from zoo.config.recipe import FORMAT_VERSION, Recipe
from zoo.config.registry import traits_of
from zoo.config.section import check
from zoo.errors import ZooError, unknown

MAX_BYTES = 1_000_000


def built_in_recipes() -> dict[str, Path]:
    """They are inside the installed package, but beside a clone's, which Python imports when it is run there."""
    package = Path(__file__).parents[1]
    folder = package / "recipes" if (package / "recipes").is_dir() else package.with_name("recipes")
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load_recipe(source: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Read a built-in recipe or a TOML file, with all that it extends, and apply the overrides."""
    path = _find(str(source), Path())
    table = {"name": path.stem} | _with_parents(path, ())
    try:
        return resolve(table, overrides)
    except ZooError as error:
        raise ZooError(f"{source}: {error}") from None


def written_table(name: str) -> Table:
    """A built-in recipe with all that it extends. It is not checked, which would take ten times as long."""
    return _with_member_recipe(_with_parents(built_in_recipes()[name], ()))


def recorded_data(run: Path) -> Data:
    """A finished run's data settings, with the seed of its splits. Its builder need not be registered."""
    table = read_table(run / RECIPE) if (run / RECIPE).is_file() else {}
    data = as_it_ran(table).get("data")
    return check(Data, {"seed": table.get("seed", 0)} | (data if isinstance(data, dict) else {}), "data.")


def changed(recipe: Recipe, overrides: Mapping[str, Any]) -> Recipe:
    """A copy of a recipe with some keys set."""
    return resolve(recipe.table(), overrides)


def resolve(table: Table, overrides: Mapping[str, Any] | None = None) -> Recipe:
    overrides = dict(overrides or {})
    # An ensemble's member recipe lies under all other settings, so it is chosen before they are applied.
    first: Table = {key: overrides.pop(key) for key in ("model.builder", "model.recipe") if key in overrides}
    chosen = {"builder": first.get("model.builder")}
    if (member := traits_of(chosen).get("member")) and not traits_of(_model(table)).get("member"):
        table = table | {"model": chosen | {member: _model(table)}}
    table = apply_overrides(_with_member_recipe(apply_overrides(table, first)), overrides)
    table = migrated_recipe(_with_member_recipe(table))
    table["model"] = resolve_model(_model(table))
    shared = table.get("fit", {})
    check(Fit, shared, "fit.")
    stages = [merge(shared, stage) for stage in stage_tables(table)]
    table["stages"] = [check(Fit, stage, f"stages.{number}.") for number, stage in enumerate(stages, 1)]
    if stages:
        table.pop("fit", None)
    recipe = check(Recipe, table)
    return recipe.model_copy(update={"name": re.sub(r"[^\w.-]+", "_", recipe.name).strip(".")[:100] or "recipe"})


def _model(table: Table) -> Table:
    return table["model"] if isinstance(table.get("model"), dict) else {}


def _with_member_recipe(table: Table) -> Table:
    """Spell out an ensemble's `model.recipe`, so that the resolved recipe stands alone."""
    model = dict(_model(table))
    if not (option := traits_of(model).get("member")) or "recipe" not in model:
        return dict(table)
    member = _with_parents(_find(str(model.pop("recipe")), Path()), ())
    model[option] = _model(member)
    return merge({key: value for key, value in member.items() if key != "model"}, table | {"model": model})


def _find(name: str, folder: Path) -> Path:
    recipes = built_in_recipes()
    if name in recipes:
        return recipes[name]
    path = folder / Path(name).expanduser()
    if path.is_file():
        return path
    if (path / RECIPE).is_file():
        return path / RECIPE
    if path.suffix.lower() == ".toml":
        raise ZooError(f"there is no recipe file {path}.")
    raise unknown("recipe", name, recipes)


def read_table(path: Path) -> Table:
    """One recipe file as it stands."""
    if path.stat().st_size > MAX_BYTES:
        raise ZooError(f"{path} is over {MAX_BYTES:,} bytes, so it is no recipe.")
    try:
        table = merge({}, tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (ValueError, RecursionError) as error:
        raise ZooError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    version = table.get("format_version", FORMAT_VERSION)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ZooError(f"{path} was written by a newer zoo (format {version}). Upgrade the zoo to open it.")
    return table


def _with_parents(path: Path, children: tuple[Path, ...]) -> Table:
    if path.resolve() in children:
        raise ZooError(f'{path} extends itself by way of "extends".')
    table = read_table(path)
    parent = table.pop("extends", None)
    if parent is None:
        return _with_paths_from(path.parent, table)
    if not isinstance(parent, str):
        raise ZooError(f'{path}: "extends" must name one recipe.')
    base = _with_parents(_find(parent, path.parent), (*children, path.resolve()))
    base = {key: value for key, value in base.items() if key not in ("name", "description")}
    if "stages" in base and "stages" not in table and "fit" in table:
        base = apply_overrides(base, {"fit": table["fit"]})
    return _with_paths_from(path.parent, merge(base, table))


def _with_paths_from(folder: Path, table: Table) -> Table:
    """A relative path in a recipe file means a file beside the recipe, if there is one."""

    def beside(name: str) -> str:
        return str((folder / name).resolve()) if re.search(r"[./\\]", name) and (folder / name).exists() else name

    if isinstance(data := table.get("data"), dict):
        data |= {key: beside(data[key]) for key in ("source", "unlabelled") if isinstance(data.get(key), str)}
    return table | {"model": with_paths(_model(table), beside)}
