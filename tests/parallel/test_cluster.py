import os
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import trustme
from conftest import python
from searches import QUICK, RATES, started, trials, until_trial

import zoo


@pytest.fixture
def free_address():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{listener.getsockname()[1]}"


LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def cluster(address, *options):
    """Start a scheduler, and yield a function that starts a worker in a folder of its own."""
    protocol, _, port = address.split(":")
    options = [*LOOPBACK, "--protocol", protocol, *options]
    with ExitStack() as stack:
        stack.enter_context(started("dask", "scheduler", *options, "--port", port, stderr=subprocess.DEVNULL))

        def worker(folder, **environment):
            Path(folder).mkdir(exist_ok=True)
            arguments = ["dask", "worker", address, *options, "--nthreads", 1, "--no-nanny"]
            log = stack.enter_context(Path(f"{folder}.log").open("w"))
            process = stack.enter_context(started(*arguments, cwd=folder, env=os.environ | environment, stderr=log))
            while "Registered to" not in Path(log.name).read_text() and process.poll() is None:
                time.sleep(0.1)
            return process

        yield worker


def test_a_cluster_with_tls_serves_only_a_client_with_a_certificate(free_address):
    authority, address = trustme.CA(), free_address.replace("tcp", "tls")
    issued, (ca, cert, key) = authority.issue_cert("127.0.0.1"), (str(Path(name).absolute()) for name in "abc")
    for content, path in ((authority.cert_pem, ca), (issued.cert_chain_pems[0], cert), (issued.private_key_pem, key)):
        content.write_to_path(path)
    settings = {"CA_FILE": ca, "CLIENT__CERT": cert, "CLIENT__KEY": key}
    settings = {f"DASK_DISTRIBUTED__COMM__TLS__{name}": path for name, path in settings.items()}
    search = ["-m", "zoo", "search", *QUICK, *RATES, "--trials", 1, "--scheduler", address]
    with cluster(address, "--tls-ca-file", ca, "--tls-cert", cert, "--tls-key", key) as worker:
        worker("one")
        trusted, stranger = python(*search, **settings), python(*search)
    assert trusted.returncode == 0, trusted.stderr
    assert (stranger.returncode, stranger.stderr.count("\n")) == (2, 1), stranger.stderr


def test_a_cluster_finishes_a_search_after_losing_a_worker_and_returns_members(free_address, command):
    with cluster(free_address) as worker, ExitStack() as stack:
        workers = [worker(name, ZOO_DATA="nowhere") for name in ("one", "two")]
        search = stack.enter_context(
            started(
                "zoo",
                "search",
                *QUICK,
                *RATES,
                "--trials",
                8,
                "--scheduler",
                free_address,
                "--out",
                "study",
                stderr=subprocess.PIPE,
            )
        )
        until_trial(search, 2)
        time.sleep(0.1)
        workers[0].kill()
        assert search.stderr.read().count("trial ") == 6 and search.wait() == 0
        assert sorted(int(row["trial"]) for row in trials("study") if row["state"] != "failed") == list(range(1, 9))
        run = zoo.train(
            "digits",
            overrides={"model.builder": "ensemble", "model.members": 2, "fit.epochs": 1},
            scheduler=free_address,
        )
        assert zoo.load(run.path / "members/2") and not any(Path("two").iterdir())
        Path("old/zoo_keras-0.0.1.dist-info").mkdir(parents=True)
        Path("old/zoo_keras-0.0.1.dist-info/METADATA").write_text("Name: zoo-keras\nVersion: 0.0.1\n")
        worker("old")
        assert (
            "the zoo on the worker tcp://127.0.0.1:"
            in command("search", *QUICK, *RATES, "--scheduler", free_address)[2]
        )


def test_an_unreachable_scheduler_is_an_error(free_address, command, monkeypatch):
    monkeypatch.setattr("zoo.parallel.cluster.CONNECT_SECONDS", 0.5)
    status, _, said = command("search", *QUICK, *RATES, "--scheduler", free_address)
    assert status == 2 and "no Dask scheduler answers" in said
