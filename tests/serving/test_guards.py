import io
import json
import re
import select
import socket
import struct
import time
import tomllib
import zlib
from contextlib import ExitStack

import psutil
import pytest
from conftest import ROOT
from PIL import Image
from servers import serving

from zoo.serving import limits
from zoo.serving.guards import Guard

TABLE = ROOT / "tests/format_2"


def png(side):
    """A grey picture of 8 pixels a side, whose header says `side`."""
    Image.new("L", (8, 8)).save(file := io.BytesIO(), "png")
    content = file.getvalue()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


@pytest.fixture(scope="module")
def server():
    with serving("mnist_fast", "--allow-host", "Models.example") as server:
        yield server


def begun(connection, length, sent=b""):
    connection.putrequest("POST", "/predict")
    connection.putheader("content-length", length)
    connection.endheaders(sent)
    return connection


def test_it_listens_on_this_machine_only_and_loads_no_tensorflow(server):
    assert server.ask("/health") == (200, {"status": "ok"}) and server.predict(png(8), "explain=1")
    process = psutil.Process(server.process.pid)
    assert [each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"] == ["127.0.0.1"]
    libraries = " ".join(each.path for each in process.memory_maps()) if psutil.LINUX else "onnxruntime"
    assert "onnxruntime" in libraries and "tensorflow" not in libraries


def test_other_hosts_and_other_sites_pages_are_refused(server):
    for host in ("localhost:1", "127.0.0.1", "[::1]:80", "models.example"):
        assert server.ask("/model", host=host)[0] == 200
    for host in ("other.example", "localhost.other.example", "localhost@other.example", "192.0.2.1", ""):
        assert server.ask("/", host=host)[0] == 403
    for origin in (server.url, "https://models.example"):
        assert server.ask(body=png(8), origin=origin)[0] == 200
    for origin in ("http://other.example", "null", "http://127.0.0.1:1", f"{server.url}.other.example"):
        assert server.refusal(png(8), origin=origin) == "403 a request from another site's page is refused."
    places = [("/", "document"), ("/", "iframe"), ("/model", "script")]
    statuses = [server.ask(path, sec_fetch_site="cross-site", sec_fetch_dest=use)[0] for path, use in places]
    assert statuses == [200, 403, 403]


def test_on_another_address_any_number_is_a_host_but_not_any_name():
    guard = Guard(["localhost"], [], is_local=False, token=None)
    guard.check({b"host": b"192.0.2.1:8000"}, "/model")
    with pytest.raises(limits.Refusal, match="--allow-host"):
        guard.check({b"host": b"other.example"}, "/model")


def test_another_address_needs_a_token_or_the_flag(command, monkeypatch):
    monkeypatch.setenv("ZOO_TOKEN", " ")
    status, _, errors = command("serve", "mnist_fast", "--host", "0.0.0.0")
    assert status == 2 and "ZOO_TOKEN" in errors and "--no-token" in errors
    assert "unknown model" in command("serve", "mnist_fats", "--host", "0.0.0.0", "--no-token")[2]
    with serving("mnist_fast", "--host", "0.0.0.0", ZOO_TOKEN="secret") as server:
        paths = ["/", "/health", "/model", "/openapi.json"]
        assert [server.ask(path)[0] for path in paths] == [200, 200, 401, 401] and "mnist" not in server.ask("/")[1]
        for wrong in ("", "Bearer", "Bearer secre", "Basic secret", "Bearer é"):
            assert server.ask(body=png(8), authorization=wrong)[0] == 401
        assert server.ask(body=png(8), authorization="Bearer secret")[0] == 200


def test_a_port_in_use_is_one_line(server):
    with pytest.raises(AssertionError, match=f"error: cannot listen on 127.0.0.1, port {server.port}: Address already"):
        with serving("mnist_fast", "--port", str(server.port)):
            pass


def test_what_is_too_large_is_refused_unread(server):
    with server.connect() as connection:
        assert begun(connection, limits.BODY_BYTES + 1).getresponse().status == 413
    assert "413 the request has more than 64,000,000 bytes" in server.refusal(iter([bytes(2**20)] * 62))
    for side in (8001, 17_000, 2**31 - 1):
        assert "413 huge.png has more than 64,000,000 pixels" in server.refusal([("huge.png", png(side))])
    assert "413 the request has more than 2,000,000,000 pixels" in server.refusal([("a", png(8000))] * 32)
    assert "413 the request has more than 256 files" in server.refusal([("a", png(8))] * 257)
    assert "413 the request has more than 32 inputs" in server.refusal([("a", png(8))] * 33, "explain=1")
    assert len(server.predict([("a", png(8))] * 256)) == 256
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\nLong: " + b"a" * limits.HEADER_BYTES)
        assert b"The headers have more than" in connection.recv(1000)


def test_rows_and_cells_have_limits():
    row = {"length": 1, "colour": "red"}
    with serving(TABLE) as server:
        assert len(server.predict(b"length,colour\n" + b"1,red\n" * limits.ROWS)) == limits.ROWS
        for body, what in [
            (b"length,colour\n" + b"1,red\n" * (limits.ROWS + 1), "100,000 rows"),
            (b"1\n" * 10**7, "100,000 rows"),
            ({"rows": [row] * (limits.ROWS + 1)}, "100,000 rows"),
            ({"rows": [row | {str(n): 0} for n in range(4000)]}, "5,000,000 cells"),
            ({"rows": [row], "more": " " * limits.JSON_BYTES}, "16,000,000 bytes of JSON"),
        ]:
            assert f"413 the request has more than {what}" in server.refusal(body)
        for ragged in (b"1\n" * 90_000, b"1," * 100_000):
            assert "cells, but the other rows have 3" in server.refusal(
                b"length,colour,x\n" + b"1,red,\n" * 400 + ragged
            )
        assert "has a misplaced quote" in server.refusal(b"length,colour\n" + b'1,"a"b\n' * 90_000)


def test_waiting_bytes_are_bounded_and_given_back(server):
    size = limits.BODY_BYTES
    with ExitStack() as stack:
        uploads = [begun(stack.enter_context(server.connect()), size, bytes(size - 1)) for _ in range(5)]
        answered = select.select([each.sock for each in uploads], [], [], 20)[0]
        assert answered and answered[0].recv(12) == b"HTTP/1.1 503" and server.ask("/health")[0] == 200
    assert any(server.ask(body=bytes(size))[0] == 422 for _ in range(5))


def test_past_the_waiting_requests_comes_503_and_sigterm_finishes_those_in_flight():
    body, count = png(8), limits.WAITING_REQUESTS + 40
    with serving("mnist_fast") as server, ExitStack() as stack:
        slow = begun(stack.enter_context(server.connect()), len(body), body[:20])
        connections = [stack.enter_context(server.connect()) for _ in range(count)]
        for connection in connections:
            connection.request("GET", "/health")
            connection.getresponse().read()
        psutil.Process(server.process.pid).suspend()  # So that all come at once.
        for connection in connections:
            connection.request("POST", "/predict?explain=1", body)
        psutil.Process(server.process.pid).resume()
        server.ask("/health")
        server.process.terminate()
        responses = [connection.getresponse() for connection in connections]
        assert {(each.status, each.headers["retry-after"]) for each in responses} == {(200, None), (503, "1")}
        assert sum(each.status == 200 for each in responses) >= limits.WAITING_REQUESTS
        time.sleep(0.4)
        with pytest.raises(ConnectionRefusedError):
            server.ask("/health")
        slow.send(body[20:])
        assert json.load(slow.getresponse())["predictions"] and server.process.wait(20) == 0


def test_the_docs_state_every_limit():
    numbers = re.findall(r"\d[\d,]*(?: MB| kB| million)?", (ROOT / "docs/serving.md").read_text())
    units = {" MB": "000000", " million": "000000", " kB": "000", ",": ""}
    stated = {int(re.sub("|".join(units), lambda unit: units[unit[0]], number)) for number in numbers}
    assert set(limits.stated().values()) <= stated


def test_the_light_install_asks_for_the_versions_that_the_full_one_does():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    light, serve = (
        set((ROOT / "scripts/light-requirements.txt").read_text().splitlines()[1:]),
        set(project["optional-dependencies"]["serve"]),
    )
    assert serve <= light and light - serve <= set(project["dependencies"])
