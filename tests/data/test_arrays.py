from functools import partial
from pathlib import Path

import numpy as np
import pytest
from conftest import dataset
from hypothesis import given
from hypothesis import strategies as st

from zoo import ZooError
from zoo.config.data import Data
from zoo.data.disk import DiskArray
from zoo.data.request import Request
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


@given(st.lists(st.integers(0, 4999), max_size=50))
def test_rows_on_disk_read_as_rows_in_memory(tmp_path_factory, rows):
    whole, path = np.arange(15000, dtype="float32").reshape(-1, 3), tmp_path_factory.getbasetemp() / "rows"
    whole.tofile(path)
    assert np.array_equal(DiskArray(path, whole.shape, whole.dtype)[np.array(rows, int)], whole[rows])


@pytest.mark.parametrize("width", [64, 81, 100])
def test_a_square_number_of_columns_does_not_make_pixels(width):
    rng = np.random.default_rng(0)
    for x in (rng.random((300, width)) * np.geomspace(1, 1e4, width), rng.poisson(5, (300, width))):
        found = dataset("table", (x, np.arange(300) % 2))
        assert found.input.white is None and np.allclose((found.train.x * found.spec.scale).std(axis=0), 1, atol=0.01)
