import gzip
import hashlib
import http.server
import socket
import struct
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from conftest import dataset, need
from hypothesis import given
from hypothesis import strategies as st

from zoo import ZooError
from zoo.config.data import Data
from zoo.data.named import catalogue
from zoo.data.named.idx import parse_idx
from zoo.data.request import Request
from zoo.tasks import read_targets

REQUEST = Request(Data(), partial(read_targets, "auto"))


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.astype("uint8").tobytes()


@given(st.lists(st.integers(1, 4), min_size=1, max_size=3), st.data())
def test_idx_reads_back_and_any_cut_is_noticed(shape, data):
    array = np.arange(np.prod(shape)).reshape(shape)
    assert np.array_equal(parse_idx(idx(array)), array)
    with pytest.raises(ZooError):
        parse_idx(idx(array)[: data.draw(st.integers(0, len(idx(array)) - 1))])


@pytest.fixture
def published(digits, monkeypatch):
    """A small data set in IDX files, on a server of our own."""
    monkeypatch.setenv("ZOO_DATA", "home")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    Path("site").mkdir()
    contents = [idx(array[:50]) for array in digits * 2]
    for name, content in zip(catalogue._IDX_FILES.values(), contents, strict=True):
        Path("site", f"{name}.gz").write_bytes(gzip.compress(content))
    server = http.server.HTTPServer(("127.0.0.1", 0), partial(http.server.SimpleHTTPRequestHandler, directory="site"))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    checksums = tuple(hashlib.sha256(content).hexdigest() for content in contents)
    yield catalogue.IdxSet("tiny", (f"http://127.0.0.1:{server.server_port}/",), checksums, "")
    server.shutdown()
    server.server_close()


def test_a_data_set_is_downloaded_once(published):
    first = published(REQUEST)
    for path in Path("site").iterdir():
        path.unlink()
    assert published(REQUEST).fingerprint == first.fingerprint and len(first) == 100


@pytest.mark.parametrize("damage", ["wrong checksum", "truncated"])
def test_a_bad_download_is_named_and_not_kept(published, damage):
    path = Path("site/train-images-idx3-ubyte.gz")
    path.write_bytes(path.read_bytes()[:99] if damage == "truncated" else gzip.compress(idx(np.zeros((50, 8, 8)))))
    with pytest.raises(ZooError, match=damage):
        published(REQUEST)
    assert not any(Path("home/tiny").iterdir())


def test_with_no_network_the_error_says_where_to_put_the_file(published):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        offline = catalogue.IdxSet(
            "tiny", (f"http://127.0.0.1:{unanswered.getsockname()[1]}/",), published.checksums, ""
        )
        with pytest.raises(ZooError, match=r"Check the network, or put the file into home.tiny"):
            offline(REQUEST)


def test_mnist_has_its_published_splits(data):
    found = dataset("mnist_softmax")
    assert found.facts.examples == {"train": 55000, "validation": 5000, "test": 10000}
    assert found.test.y[:5].tolist() == [7, 2, 1, 0, 4]


def test_fashion_mnist_is_found_in_debians_package():
    need(Path(catalogue.FASHION_MNIST.system_folders[0]).is_dir(), "needs Debian's dataset-fashion-mnist")
    found = dataset("fashion_fast")
    assert found.outcome.classes[found.test.y[0]] == "Ankle boot"
