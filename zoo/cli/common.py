"""What the commands share: options, plugins and printed tables."""

import glob
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from zoo._utils.console import quoted
from zoo.errors import Interrupted, ZooError

RecipeName = Annotated[str, typer.Argument(metavar="RECIPE", help="A built-in recipe, or a TOML file.")]
ModelName = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model's name, a run folder, a checkpoint's folder or an .onnx file.")
]
Inputs = Annotated[list[str], typer.Argument(metavar="INPUT...", help="Images, folders, .npy files or tables.")]
Data = Annotated[str | None, typer.Option(metavar="NAME|PATH", help="A named data set, a file or a folder.")]
Target = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="A table's column to predict.")]
Sets = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the recipe.")]
Seed = Annotated[int | None, typer.Option(metavar="N", help="The same seed gives the same weights.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The folder to make. Default: under runs/.")]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from where it stopped.")]
Plugins = Annotated[
    list[Path] | None, typer.Option(metavar="FILE.py", help="Registers builders, callbacks, losses or metrics.")
]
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


def expanded(inputs: list[str]) -> list[str]:
    """A pattern that the shell has left as it is, as those of Windows do, stands for its matches."""
    found = []
    for name in inputs:
        matches = [] if os.path.lexists(name) else sorted(glob.glob(name, recursive=True))  # noqa: PTH207
        found += matches or [name]
    return found


class Failures:
    """An input that cannot be read is reported and passed over, and the command then ends with the status 2."""

    count = 0

    def report(self, error: ZooError) -> None:
        self.count += 1
        print(f"error: {error}", file=sys.stderr)

    def finish(self, output: Path) -> None:
        if output.exists():
            print(f"Wrote {output}.")
        elif not self.count:
            raise ZooError("there was no input.")
        raise typer.Exit(2 if self.count else 0)


def caption(columns: dict[str, Any], row: int) -> str:
    answer = next(cells[row] for name, cells in columns.items() if name.startswith("prediction"))
    sure = f"\n{columns['confidence'][row]:.0%}" if "confidence" in columns else ""
    return f"{Path(columns['input'][row]).name}\n{answer}{sure}"
