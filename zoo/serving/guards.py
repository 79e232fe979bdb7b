"""Who may ask: by the Host header, by the page that a browser sends the request from, and by the token."""

import hmac
import ipaddress
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from zoo.serving.limits import Refusal

TOKEN_VARIABLE = "ZOO_TOKEN"
OPEN_PATHS = ("/", "/health")
"""They say nothing of the model, so they need no token."""
_HOST = re.compile(r"(?:\[(?P<bracketed>[0-9a-f:.]+)\]|(?P<plain>[\w.-]+))(?::\d+)?")
type Headers = dict[bytes, bytes]


def _name_in(host: str) -> str:
    """Without its port. "" if it is malformed."""
    match = _HOST.fullmatch(host.lower())
    return (match["bracketed"] or match["plain"]) if match else ""


class Guard:
    def __init__(self, names: Iterable[str], allowed: Iterable[str], is_local: bool, token: str | None) -> None:
        """`names` are the server's own. `allowed` are those that the user added, such as a proxy's."""
        self._allowed = set(map(_name_in, allowed)) - {""}
        self._names, self._is_local, self.token = {name.lower() for name in names} | self._allowed, is_local, token
        self._is_expected = lru_cache(64)(self._is_own_host)

    def _is_own_host(self, host: str) -> bool:
        """Another site can point its name at this machine, to read the answers. It cannot do so with an address."""
        name = _name_in(host)
        with suppress(ValueError):
            return ipaddress.ip_address(name).is_loopback or not self._is_local or name in self._names
        return name in self._names

    def _is_from_another_site(self, headers: Headers, host: str, path: str) -> bool:
        if b"origin" in headers:
            origin = headers[b"origin"].decode("latin-1").partition("://")[2]
            return origin.lower() != host.lower() and _name_in(origin) not in self._allowed
        follows_a_link = path == "/" and headers.get(b"sec-fetch-dest") == b"document"
        return headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site") and not follows_a_link

    def check(self, headers: Headers, path: str) -> None:
        host = headers.get(b"host", b"").decode("latin-1")
        if not self._is_expected(host):
            raise Refusal(403, f'the Host "{host[:100]}" is not this server. If it is, start it with --allow-host.')
        if self._is_from_another_site(headers, host, path):
            raise Refusal(403, "a request from another site's page is refused.")
        if self.token and path not in OPEN_PATHS:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), self.token.encode()):
                raise Refusal(401, 'the token is missing or wrong. Send it as "Authorization: Bearer TOKEN".')
