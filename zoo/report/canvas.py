"""The look that all plots share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from matplotlib import style
from matplotlib.figure import Figure

from zoo._utils.files import atomic

_LOOK = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "font.size": 9,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "text.parse_math": False,  # A class may be named "$5".
}


@contextmanager
def look() -> Iterator[None]:
    """The zoo's settings for matplotlib, in place of the user's and only for this long. It is a decorator too."""
    with style.context(["default", _LOOK]):
        yield


def new_figure(columns: int, width: float, height: float) -> tuple[Figure, list[Any]]:
    figure = Figure(figsize=(width, height), dpi=110, layout="tight")
    return figure, list(figure.subplots(1, columns, squeeze=False)[0])


def logarithmic(axis: Any) -> None:
    """A log scale with plain labels, since the usual ones are typeset as mathematics."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")


@look()
def save_figure(figure: Figure, target: IO[bytes] | Path) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Tight layout")
        figure.savefig(target, format="png", pil_kwargs={"compress_level": 3})


def write_figure(figure: Figure, path: Path, *, new: bool = False) -> None:
    with atomic(path, new=new) as scratch:
        save_figure(figure, scratch)


def short(name: str, most: int = 16) -> str:
    return name if len(name) <= most else name[: most - 1] + "…"
