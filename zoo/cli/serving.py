"""`zoo serve`."""

from typing import Annotated

import typer

from zoo.cli import common
from zoo.errors import import_extra


def serve(
    model: common.ModelName,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="One that other machines can reach needs a token in ZOO_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any that is free.")] = 8000,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A further name that clients reach it by.")
    ] = None,
    no_token: Annotated[bool, typer.Option("--no-token", help="Let anyone in who can reach the address.")] = False,
) -> None:
    """Answer POST /predict, and show a page to try the model on."""
    for module in ("fastapi", "httptools", "python_multipart", "uvicorn"):
        import_extra(module, "serve")
    from zoo.serving import running

    common.import_plugins(None)
    running.serve(model, host, port, allow_host or (), no_token)
