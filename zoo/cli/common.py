"""What the commands share: options, plugins and printed tables."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from zoo._utils.console import quoted
from zoo.errors import Interrupted

RecipeName = Annotated[str, typer.Argument(metavar="RECIPE", help="A built-in recipe, or a TOML file.")]
ModelName = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model's name, a run folder, a checkpoint's folder or an .onnx file.")
]
Data = Annotated[str | None, typer.Option(metavar="NAME|PATH", help="A named data set, a file or a folder.")]
Target = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="A table's column to predict.")]
Sets = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the recipe.")]
Seed = Annotated[int | None, typer.Option(metavar="N", help="The same seed gives the same weights.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The folder to make. Default: under runs/.")]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from where it stopped.")]
Plugins = Annotated[list[Path] | None, typer.Option(metavar="FILE.py", help="Registers builders and callbacks.")]
Workers = Annotated[int | None, typer.Option(min=1, metavar="N", help="Local processes for members and trials.")]
Scheduler = Annotated[str | None, typer.Option(metavar="tcp://HOST:PORT", help="A Dask cluster to use instead.")]


def import_plugins(plugins: list[Path] | None) -> None:
    from zoo._utils import libraries

    if not plugins:
        libraries.claim_process()
    for path in plugins or ():
        if path.is_file():
            libraries.import_library("keras")  # Before the plugin does, so that it is done quietly.
        from zoo.config.registry import import_plugin

        import_plugin(path)


@contextmanager
def resumable(plugins: list[Path] | None) -> Iterator[None]:
    """On Ctrl-C or SIGTERM, say how to go on, and exit as a shell expects."""
    try:
        yield
    except Interrupted as stop:
        flags = "".join(f" --plugin {quoted(path)}" for path in plugins or ()) if "--resume" in str(stop) else ""
        print(f"{stop}{flags}", file=sys.stderr)
        raise typer.Exit(128 + stop.signal_number) from None


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A table that fits a terminal, and is never cut short in a pipe. Cells are text, never markup."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(Text(name), overflow="fold") for name in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as captured:
        console.print(table)
    print(*(line.rstrip() for line in captured.get().splitlines()), "", sep="\n")
