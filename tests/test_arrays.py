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
from zoo.data.disk import DiskArray
from zoo.data.named import catalogue
from zoo.data.named.idx import parse_idx
from zoo.data.request import Request
from zoo.data.splits import draw, fold_of, latest
from zoo.tasks import read_targets

REQUEST = Request(Data(), partial(read_targets, "auto"))


def scaled(found):
    return found.train.x * found.spec.scale + found.spec.offset


@pytest.mark.parametrize("shape", [(64,), (8, 8), (8, 8, 1), (1, 8, 8)])
@pytest.mark.parametrize("white", [1, 255])
@pytest.mark.parametrize("labels", ["integer", "text", "one-hot", "column", "float"])
def test_every_layout_of_arrays_gives_the_same_examples(digits, shape, white, labels):
    x, y = digits
    given = {"integer": y, "text": y.astype(str), "one-hot": np.eye(10)[y], "column": y[:, None], "float": y * 1.0}
    found, clean = dataset("digits", (x.reshape(-1, *shape) / 16 * white, given[labels])), dataset("digits")
    assert np.allclose(scaled(found), scaled(clean), atol=1e-6)
    assert np.array_equal(found.train.y, clean.train.y) and found.outcome.classes == list("0123456789")


def test_files_keep_their_own_test_split(digits):
    x, y = digits
    arrays = {"x_train": x[:1000], "y_train": y[:1000], "x_test": x[1000:], "y_test": y[1000:]}
    np.savez("digits.npz", **arrays)
    Path("folder").mkdir()
    for name, array in arrays.items():
        np.save(f"folder/{name}.npy", array)
    for source in ("digits.npz", "folder", ((x[:1000], y[:1000]), (x[1000:], y[1000:]))):
        found = dataset("digits", source)
        assert np.array_equal(found.test.x[..., 0], x[1000:]) and len(found.train) + len(found.validation) == 1000


def test_splits_are_seeded_stratified_and_apart(digits):
    x, y = digits[0][np.argsort(digits[1])], np.sort(digits[1])
    first, again, other = (dataset("digits", (x, y), seed) for seed in (1, 1, 2))
    assert np.array_equal(first.test.rows, again.test.rows) and not np.array_equal(first.test.rows, other.test.rows)
    assert np.abs(np.bincount(first.test.y) - 0.2 * np.bincount(y)).max() <= 1
    assert sorted([*first.train.rows, *first.validation.rows, *first.test.rows]) == list(range(len(y)))


def test_subsets_take_some_classes_so_many_a_class_and_a_fixed_validation_set():
    found = dataset("digits", data__classes=[7, 5], data__per_class=9, data__validation_per_class=3)
    assert found.outcome.classes == ["5", "7"]
    assert (np.bincount(found.train.y).tolist(), np.bincount(found.validation.y).tolist()) == ([9, 9], [3, 3])
    fixed = dataset("digits", seed=4, data__test=0, data__validation=50, data__validation_from="first")
    assert fixed.validation.rows.tolist() == list(range(50)) and not len(fixed.test)


X, Y = np.ones((6, 3)), np.arange(6) % 2


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ((X, Y[:5]), "6 rows but y_train has 5"),
        ((np.where(np.arange(6)[:, None] == 4, np.nan, X), Y), "NaN or infinity, first in row 4"),
        ((X, np.zeros(6, int)), "only one class"),
        ((X, np.ones((6, 2, 2), int)), "one label a row"),
        (([[1, 2], [3]], [0, 1]), "same shape"),
        ((X.astype(str), Y), "must be numbers"),
    ],
)
def test_bad_arrays_get_their_cause(arrays, words):
    with pytest.raises(ZooError, match=words):
        dataset("mnist_mlp", arrays)


def test_bad_files_get_their_cause():
    np.savez("pickled.npz", x_train=np.array([{}, {}]), y_train=[0, 1])
    np.savez("good.npz", x_train=X, y_train=Y)
    Path("cut.npz").write_bytes(Path("good.npz").read_bytes()[:-40])
    np.savez("other.npz", images=X)
    for name, words in (("pickled", "pickled objects"), ("cut", "truncated"), ("other", "but has: images")):
        with pytest.raises(ZooError, match=words):
            dataset("mnist_mlp", f"{name}.npz")


labels = st.lists(st.integers(0, 4), min_size=2, max_size=80).map(np.array)


@given(labels, st.floats(0, 1), st.booleans())
def test_a_draw_leaves_every_class_in_training_and_keeps_groups_whole(y, share, grouped):
    groups = np.random.default_rng(0).integers(0, 12, len(y)) * 5 + y if grouped else None
    chosen = draw(y, int(share * len(y)), np.random.default_rng(1), groups)
    assert set(y[~chosen]) == set(y)
    assert not grouped or not set(groups[chosen]) & set(groups[~chosen])


@given(labels, st.integers(2, 5))
def test_folds_spread_each_class_evenly(y, folds):
    fold = fold_of(y, folds, np.random.default_rng(0), None)
    assert all(np.ptp(np.bincount(fold[y == label], minlength=folds)) <= 1 for label in set(y))


@given(labels, st.data())
def test_a_split_by_time_never_trains_on_the_future(times, data):
    chosen = latest(times, data.draw(st.integers(1, len(times) - 1)))
    assert times[~chosen].max() < times[chosen].min(initial=99)


@given(st.lists(st.integers(0, 4999), max_size=50))
def test_rows_on_disk_read_as_rows_in_memory(tmp_path_factory, rows):
    whole, path = np.arange(15000, dtype="float32").reshape(-1, 3), tmp_path_factory.getbasetemp() / "rows"
    whole.tofile(path)
    assert np.array_equal(DiskArray(path, whole.shape, whole.dtype)[np.array(rows, int)], whole[rows])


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
