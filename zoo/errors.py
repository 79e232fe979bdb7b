"""The errors that a user can act on. The command line prints them without a traceback."""

import difflib
import importlib.util
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType


class ZooError(ValueError):
    """A mistake in a recipe, a file or an argument. The message says where, what and how to go on."""


class Diverged(ZooError):
    """The loss stopped being a finite number."""


class MissingWeights(ZooError):
    """Pretrained weights are not on this machine, and could not be downloaded."""


class Interrupted(KeyboardInterrupt):
    """Training was stopped by a signal, after it had saved a checkpoint."""

    def __init__(self, message: str, signal_number: int = 2) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def listing(items: Iterable[object], most: int = 30) -> str:
    """Join items with commas, and cut a long list short."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def unknown(
    kind: str, name: object, choices: Iterable[object], *, list_all: bool = False, cutoff: float = 0.6
) -> ZooError:
    """The error for a name that is not among the choices, with the nearest right spelling."""
    spellings = {str(choice).lower(): str(choice) for choice in choices}
    near = difflib.get_close_matches(str(name).lower()[:200], spellings, n=1, cutoff=cutoff)
    message = f'unknown {kind} "{name}".'
    if near:
        message += f' Did you mean "{spellings[near[0]]}"?'
    if spellings and (list_all or not near):
        message += f" The choices are: {listing(spellings.values(), 60)}."
    return ZooError(message)


def needs_full_install(module: object) -> ZooError:
    """The error of the light install, which only predicts and serves."""
    return ZooError(
        f"this needs {module}, which is not installed. The light install only predicts and serves. "
        "To train or convert a model, run this in the folder of the zoo's source: pip install ."
    )


def require_full_install() -> None:
    """Before any data is read or a folder is made."""
    if not importlib.util.find_spec("keras"):
        raise needs_full_install("keras")


@contextmanager
def explaining_the_light_install() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if importlib.util.find_spec("keras"):
            raise
        raise needs_full_install(error.name) from None


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ZooError(
            f'{module} is not installed. In the folder of the zoo\'s source, run: pip install ".[{extra}]"'
        ) from error
