"""Listening on an address, until a signal comes and the requests in flight are answered."""

import gc
import ipaddress
import logging
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import uvicorn
from threadpoolctl import threadpool_limits

from zoo._utils.console import say
from zoo.errors import ZooError
from zoo.inference.predictor import Predictor
from zoo.serving import limits
from zoo.serving.app import make_app
from zoo.serving.connections import Connection
from zoo.serving.guards import TOKEN_VARIABLE, Guard

_SECONDS_TO_FINISH = 60


def _address(host: str, port: int) -> tuple[socket.AddressFamily, str]:
    """IPv4 if the name has both kinds."""
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    except OSError, UnicodeError:
        raise ZooError(f'--host is "{host}", which is no address of this machine. 0.0.0.0 stands for all.') from None
    return family, str(address[0])


def _token(host: str, is_local: bool, no_token: bool) -> str | None:
    token = "" if no_token else os.environ.get(TOKEN_VARIABLE, "").strip()
    if not (token.isascii() and token.isprintable()):
        raise ZooError(f"{TOKEN_VARIABLE} travels in a header, so it must be printable ASCII.")
    if not (token or is_local or no_token):
        raise ZooError(
            f"on {host}, other machines can reach the model. Set {TOKEN_VARIABLE} to a secret that they must send, "
            "or give --no-token to let anyone in."
        )
    return token or None


def _listener(family: socket.AddressFamily, address: str, port: int) -> socket.socket:
    try:
        return socket.create_server((address, port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise ZooError(f"cannot listen on {address}, port {port}: {reason}. Choose another --port or --host.") from None


def serve(model: str | Path, host: str, port: int, allowed_hosts: Sequence[str], no_token: bool) -> None:
    family, address = _address(host, port)
    is_local = ipaddress.ip_address(address).is_loopback
    names = (
        ["localhost", host] if is_local else ["localhost", host, socket.gethostname(), f"{socket.gethostname()}.local"]
    )
    guard = Guard(names, allowed_hosts, is_local, _token(host, is_local, no_token))
    predictor = Predictor(model)
    config = uvicorn.Config(
        make_app(predictor, guard),
        http=Connection,
        ws="none",
        lifespan="off",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=limits.CONNECTIONS,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    logging.getLogger("python_multipart.multipart").disabled = True  # The sender is told of a malformed form.
    threadpool_limits(1)  # NumPy's idle threads would spin on the cores that the model needs.
    gc.freeze()
    # uvicorn answers the requests in flight, and then raises the signal again.
    with _listener(family, address, port) as listener, suppress(KeyboardInterrupt):
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        to_whom = ", to those who have the token" if guard.token else ""
        say(f"Serving {predictor.card.name} at {url}{to_whom}. Ctrl-C stops it.")
        uvicorn.Server(config).run([listener])
