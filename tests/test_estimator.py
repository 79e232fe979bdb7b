import pickle

import numpy as np
import pytest
from conftest import dataset
from sklearn.model_selection import RandomizedSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from zoo.estimator import ZooClassifier, ZooRegressor

EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": "a repeated row changes the batches and the scaling",
    "check_methods_subset_invariance": "float32 sums differ in the seventh digit between batch sizes",
}


@parametrize_with_checks(
    [kind(0, epochs=12, learning_rate=0.1, dropout=0.0) for kind in (ZooClassifier, ZooRegressor)],
    expected_failed_checks=lambda _: EXCEPTIONS,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_classifier_works_in_pipelines_and_searches_with_text_labels(digits):
    x, y = digits[0].reshape(-1, 64), np.array(list("jihgfedcba"))[digits[1]]
    estimator = ZooClassifier(1, 32, epochs=4, early_stopping=True, random_state=0, overrides={"model.trees": False})
    assert cross_val_score(make_pipeline(MinMaxScaler(), estimator), x, y, cv=2).min() > 0.8
    search = RandomizedSearchCV(estimator, {"learning_rate": [1e-6, 0.01]}, n_iter=2, cv=2, n_jobs=2).fit(x, y)
    assert search.best_params_ == {"learning_rate": 0.01}
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict_proba(x), search.predict_proba(x))
    assert ZooClassifier(recipe="digits", epochs=3).fit(x, y).score(x, y) > 0.9


def test_sample_weights_count():
    x, y = np.zeros((200, 1)), np.arange(200) % 2
    estimator = ZooClassifier(0, epochs=40, learning_rate=0.1, random_state=0).fit(x, y, sample_weight=1 + 8 * y)
    assert estimator.predict_proba(x)[0, 1] == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_with_text_gaps_and_dates_keep_their_column_names(library):
    rng, library = np.random.default_rng(0), pytest.importorskip(library)
    kind, size = rng.choice(["a", "b", "c"], 300), np.where(rng.random(300) < 0.1, np.nan, rng.random(300))
    day = np.datetime64("2024-01-01", "ms") + rng.integers(0, 99, 300).astype("m8[D]")
    frame, y = library.DataFrame({"kind": kind, "size": size, "day": day}), np.where(kind == "a", "yes", "no")
    estimator = ZooClassifier(1, 8, epochs=10, class_weight={"yes": 2}, random_state=0).fit(frame, y)
    assert estimator.feature_names_in_.tolist() == ["kind", "size", "day"] and estimator.score(frame, y) == 1
    found = dataset("table", (frame, y))
    assert [column.kind for column in found.input.columns] == ["category", "number", "date", "ignored"]
