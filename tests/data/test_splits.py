import numpy as np
from conftest import dataset
from hypothesis import given
from hypothesis import strategies as st

from zoo.data.splits import draw, fold_of, latest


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
