"""`zoo import`."""

from pathlib import Path
from typing import Annotated

import typer

from zoo._utils.console import quoted
from zoo.cli import common
from zoo.errors import ZooError


def _range(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(":"))
    except ValueError:
        raise ZooError(f'--input-range is "{text}", but should be black and white, as in 0:1 or -1:1.') from None
    return low, high


def import_model(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A .keras or .h5 file, of Keras 2 or 3.")],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder to make.")],
    classes: Annotated[Path | None, typer.Option(metavar="labels.txt", help="One class a line.")] = None,
    input_range: Annotated[str | None, typer.Option(metavar="LOW:HIGH", help="The model's black and white.")] = None,
    data: Annotated[str | None, typer.Option(metavar="LABELLED", help="Find that range by scoring on this.")] = None,
    size: Annotated[
        int | None,
        typer.Option(min=4, max=2048, metavar="N", help="The side of a picture, if the model leaves it open."),
    ] = None,
) -> None:
    """Make a run of someone's Keras file."""
    from zoo.training.importing import import_file

    if input_range and data:
        raise ZooError("give --input-range or --data, not both.")
    common.import_plugins(None)
    stated = _range(input_range) if input_range else None
    run = import_file(file.expanduser(), out, labels=classes, input_range=stated, data=data, size=size)
    print(f"Saved in {out}: a {run.card.task} model of {run.card.parameters:,} parameters.")
    print(f"Predict:  zoo predict {quoted(out)} INPUT...")
