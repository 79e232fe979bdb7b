"""`zoo list`, `zoo show` and `zoo compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from zoo.cli import common
from zoo.cli.common import print_table

if TYPE_CHECKING:
    from zoo.models.published.catalogue import Checkpoint
    from zoo.runs.card import Card


_NO_SETTINGS = ("name", "description", "format_version")


def _list_published(word: str) -> None:
    from zoo.errors import ZooError
    from zoo.models.published.catalogue import checkpoints, defaults

    found = (
        [each for each in checkpoints().values() if word.lower() in each.name] if word else list(defaults().values())
    )
    if not found:
        raise ZooError(f'no published model has "{word}" in its name. `zoo list --hub` shows the architectures.')
    rows = [
        (
            each.name if word else each.architecture,
            f"{each.parameters / 1e6:.1f} M",
            each.shape[0],
            each.outputs or "",
            each.terms,
        )
        for each in found
    ]
    print_table(["Checkpoints" if word else "Architectures", "parameters", "pixels", "classes", "licence"], rows)
    print(f"{len(defaults())} architectures and {len(checkpoints())} checkpoints load. A WORD shows checkpoints.")


def _list_recipes() -> None:
    """Those that name no data are for the user's own, and come first."""
    from zoo.config.loading import built_in_recipes, written_table

    by_source: dict[str, list[tuple[str, str]]] = {}
    for name in built_in_recipes():
        table = written_table(name)
        by_source.setdefault(table.get("data", {}).get("source", ""), []).append((name, table["description"]))
    for source, rows in sorted(by_source.items()):
        print_table([f"Textbook: {source}" if source else "For your own data", ""], rows)


def list_all(
    word: Annotated[str, typer.Argument(metavar="[WORD]", help="With --hub: a part of a name.")] = "",
    hub: Annotated[bool, typer.Option("--hub", help="List the published models that load.")] = False,
    plugin: common.Plugins = None,
) -> None:
    """List the recipes, the builders and the pretrained models."""
    if hub or word:
        _list_published(word)
        return
    from zoo._utils.names import CARD, MASTER
    from zoo.config.registry import builders
    from zoo.runs.card import read_card
    from zoo.runs.folder import pretrained

    common.import_plugins(plugin)
    _list_recipes()
    print_table(["Builders", ""], [(name, entry.summary) for name, entry in sorted(builders().entries.items())])
    cards = {folder: read_card(folder / CARD) for folder in pretrained().values()}
    rows = [
        (
            card.name,
            card.headline,
            f"{(folder / MASTER).stat().st_size / 1e6:.2f} MB",
            f"{card.latency_ms:.3f} ms",
        )
        for folder, card in cards.items()
    ]
    print_table(["Pretrained models", "result", "size", "one input"], rows)
    print("`zoo list --hub` shows the published models, such as resnet50.")


def _print_layers(model: Any) -> None:
    from zoo.surgery.blocks import anatomy_of
    from zoo.surgery.graph import is_functional

    if not is_functional(model):
        model.summary()
        return
    anatomy = anatomy_of(model)
    rows = [
        (
            block,
            step.layer.name,
            type(step.layer).__name__,
            "x".join(map(str, step.output_shape)),
            f"{step.layer.count_params():,}" if step.weights else "",
            ("trainable" if step.layer.trainable else "frozen") if step.weights else "",
        )
        for block, steps in (anatomy.blocks | {"head": anatomy.head}).items()
        for step in steps
    ]
    print_table(["block", "layer", "type", "output", "parameters", ""], rows)
    print(f"{model.count_params():,} parameters\n")


def _print_results(card: Card) -> None:
    names = dict.fromkeys(name for scores in card.metrics.values() for name in scores)
    rows = [
        (name, *(f"{scores[name]:.4f}" if name in scores else "" for scores in card.metrics.values())) for name in names
    ]
    if rows:
        print_table(["", *card.metrics], rows)
    print(f"{card.name}: {card.headline}", *card.remarks, sep="\n")


def _print_published(checkpoint: Checkpoint) -> None:
    """Nothing is downloaded for it."""
    from zoo.models.published.network import build_network, own_spec

    model = build_network(
        checkpoint, own_spec(checkpoint, checkpoint.shape), "imagenet" if checkpoint.file else "zeros"
    )
    _print_layers(model)
    facts = {
        "architecture": checkpoint.architecture,
        "size": f"{4 * model.count_params() / 1e6:.1f} MB in float32",
        "input": "x".join(map(str, checkpoint.shape)),
        "crop": f"the middle {checkpoint.crop:.1%} of a picture, resized {checkpoint.interpolation}",
        "classes": f"{checkpoint.outputs:,}" if checkpoint.outputs else "none: it gives features",
        "licence": checkpoint.terms,
    }
    print_table([checkpoint.name, ""], facts.items())


def show(
    name: Annotated[str, typer.Argument(metavar="NAME|RUN", help="A recipe, a model or a run.")],
    data: common.Data = None,
    target: common.Target = None,
    sets: common.Sets = None,
    plugin: common.Plugins = None,
) -> None:
    """Show the resolved recipe, the layers and the results."""
    from zoo._utils.names import RECIPE
    from zoo.config.loading import built_in_recipes, read_table
    from zoo.config.showing import shown
    from zoo.data.named.catalogue import NAMED
    from zoo.errors import ZooError
    from zoo.formats.opening import is_model_file, refuse_saved_model
    from zoo.models.loading import load
    from zoo.models.published.finding import published
    from zoo.runs.folder import pretrained
    from zoo.runs.run import Run
    from zoo.training.requesting import requested_recipe

    common.import_plugins(plugin)
    refuse_saved_model(Path(name))
    if checkpoint := name not in built_in_recipes() and published(name):
        _print_published(checkpoint)
    elif is_model_file(name):
        _print_layers(load(name))
    elif (Path(name).is_dir() or name in pretrained()) and not (data or sets):
        run = Run(name)
        if (run.path / RECIPE).is_file():
            print(shown(read_table(run.path / RECIPE)))
        _print_layers(run.model)
        _print_results(run.card)
    else:
        recipe = requested_recipe(name, data, target or None, sets, None)
        print(shown(recipe.table()))
        if not data and recipe.data.source not in NAMED:
            print("The layers depend on the data. Give --data to see them.")
            return
        from zoo.training.reading import dataset_for, source_for
        from zoo.training.trainer import first_model

        try:
            _print_layers(first_model(recipe, dataset_for(recipe, source_for(recipe))))
        except ZooError as error:
            raise ZooError(f"the layers cannot be shown: {error}") from None


def compare(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Run folders or pretrained models.")],
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: compare.png.")] = None,
) -> None:
    """Show runs side by side: their results, the settings that differ, and their curves."""
    from zoo._utils.files import free_name
    from zoo._utils.names import RECIPE
    from zoo.config.loading import read_table
    from zoo.config.merging import flatten
    from zoo.runs.run import Run
    from zoo.tasks import task_of

    opened = {name: Run(name) for name in runs}
    path = free_name(output, "compare.png")
    columns = []
    for run in opened.values():
        card, metric = run.card, task_of(run.card).metrics[0]
        settings = flatten(read_table(run.path / RECIPE)) if (run.path / RECIPE).exists() else {}
        results = {f"{split} {metric}": f"{scores[metric]:.4f}" for split, scores in card.metrics.items()}
        results |= {
            "parameters": f"{card.parameters:,}",
            "epochs run": str(len(run.history) or ""),
            "seconds": f"{card.seconds:.1f}",
        }
        columns.append((results, {key: str(each) for key, each in settings.items() if key not in _NO_SETTINGS}))
    for part, title in enumerate(("Results", "Settings that differ")):
        keys = dict.fromkeys(key for column in columns for key in column[part])
        rows = [(key, *(column[part].get(key, "-") for column in columns)) for key in keys]
        print_table([title, *opened], [row for row in rows if not part or len(set(row[1:])) > 1])
    if histories := {name: run.history for name, run in opened.items() if run.history and not run.card.members}:
        from zoo.report.canvas import write_figure
        from zoo.report.plots import overlaid_curves

        write_figure(overlaid_curves(histories, metric), path, new=True)
        print(f"Curves: {path}")
