import numpy as np
import pytest
from sklearn.linear_model import Ridge, RidgeCV

from zoo.engine.ridge import PENALTIES, fit_ridge


@pytest.mark.parametrize("shape", [(14, 5), (14, 40), (30, 30)])
def test_ridge_is_scikit_learns_and_really_leaves_one_out(shape):
    rng = np.random.default_rng(shape)
    x = rng.normal(3, 2, shape)
    y = x[:, :2] + rng.normal(size=(len(x), 2))
    found = fit_ridge(x, y)
    assert found.penalty == pytest.approx(RidgeCV(np.array(PENALTIES) * x.var(axis=0).sum()).fit(x, y).alpha_)
    np.testing.assert_allclose(x @ found.kernel + found.bias, Ridge(found.penalty).fit(x, y).predict(x), atol=1e-8)
    others = [Ridge(found.penalty).fit(np.delete(x, n, 0), np.delete(y, n, 0)) for n in range(len(x))]
    guesses = np.vstack([ridge.predict([row]) for ridge, row in zip(others, x, strict=True)])
    np.testing.assert_allclose(found.left_out, guesses, atol=1e-8)
    assert found.error == pytest.approx(np.mean((guesses - y) ** 2) / y.var(axis=0).mean())


def test_features_that_never_vary_give_the_mean():
    found = fit_ridge(np.ones((4, 3)), np.arange(4.0)[:, None])
    assert not found.kernel.any() and found.bias == [1.5]


@pytest.mark.parametrize("width", [4, 40])
def test_a_group_is_left_out_whole(width):
    rng = np.random.default_rng(0)
    x, y, groups = rng.normal(size=(20, width)), rng.normal(size=(20, 2)), rng.integers(0, 12, 20)
    found = fit_ridge(x, y, groups)
    for group in set(groups):
        others = Ridge(found.penalty).fit(x[groups != group], y[groups != group])
        np.testing.assert_allclose(found.left_out[groups == group], others.predict(x[groups == group]), atol=1e-8)
