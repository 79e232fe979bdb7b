"""The command line: parse, call, print. Each command imports what it needs only when it runs."""

import atexit
import errno
import os
import signal
import sys
import warnings
from typing import NoReturn

import typer

from zoo.cli import explaining, importing, inspecting, predicting, searching, serving, training
from zoo.errors import Interrupted, ZooError, explaining_the_light_install, require_full_install

_NEED_KERAS = ("train", "rate", "search", "audit", "import")
app = typer.Typer(
    help="Train, check and deploy Keras models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback()
def _before_any_command(context: typer.Context) -> None:
    """In the light install, a command that trains stops before it reads any data or makes a folder."""
    if context.invoked_subcommand in _NEED_KERAS:
        require_full_install()


app.command()(training.train)
app.command()(training.rate)
app.command()(searching.search)
app.command("list")(inspecting.list_all)
app.command()(inspecting.show)
app.command()(inspecting.compare)
app.command()(predicting.evaluate)
app.command()(predicting.predict)
app.command()(serving.serve)
app.command()(explaining.explain)
app.command()(explaining.audit)
app.command()(explaining.embed)
app.command()(predicting.export)
app.command("import")(importing.import_model)


def _terminate(number: int, _frame: object) -> NoReturn:
    raise Interrupted("Stopped.", number)


def run(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit status. A user's mistake is one line, and the status 2."""
    try:
        with explaining_the_light_install():
            app(arguments, prog_name="zoo", windows_expand_args=False)  # "sales/*.csv" is one table.
    except SystemExit as leaving:
        return int(leaving.code or 0)
    except ZooError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.strerror or error}" + (f": {error.filename}." if error.filename else ".")
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            message += " Free some space; a run then goes on with --resume."
    except MemoryError:
        message = "this machine ran out of memory. Choose a smaller batch, smaller images or a smaller model."
    print(f"error: {message}", file=sys.stderr)
    return 2


def main(arguments: list[str] | None = None) -> NoReturn:
    signal.signal(signal.SIGTERM, _terminate)
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")  # On odd EXIF data.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = run(arguments)
    # Taking TensorFlow's objects apart one by one would cost half a second more.
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(status)
