from pathlib import Path

import numpy as np
import pytest
from conftest import dataset, write_table
from hypothesis import given
from hypothesis import strategies as st

import zoo
from zoo.data.tables.effects import FOLDS, as_columns, out_of_fold
from zoo.data.tables.missing import missing_codes

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("values", "code", "is_found"),
    [
        (RNG.normal(20, 8, 500), -200, True),
        (RNG.uniform(2, 1500, 500), -200, True),
        (RNG.integers(1, 6, 500), -99, True),
        (RNG.integers(1, 6, 500), 99, True),
        (RNG.uniform(0, 30, 500), 999.9, True),
        (RNG.uniform(0, 30, 500), 0, False),
        (RNG.uniform(100, 300, 500), 0, False),
        (RNG.integers(1, 99, 500), 99, False),
        (RNG.uniform(-190, 50, 500), -200, False),
        (RNG.choice([0, 100, 200], 500), -100, False),
    ],
)
def test_a_code_for_empty_is_told_from_a_real_value(values, code, is_found):
    assert missing_codes(np.append(values, [code] * 100).astype(float)) == [code] * is_found


@given(st.integers(0, 1000))
def test_a_training_rows_effects_never_depend_on_its_own_target(seed):
    rng = np.random.default_rng(seed)
    codes, folds, y = rng.integers(-1, 5, 40), rng.integers(0, FOLDS, 40), as_columns(rng.normal(size=(40, 1)))
    other = np.where(np.arange(40)[:, None] == 0, 99, y)
    assert np.array_equal(out_of_fold(codes, y, 5, folds)[0], out_of_fold(codes, other, 5, folds)[0])


@pytest.mark.parametrize(("missing", "rows"), [("auto", 160), ([], 200), ([-999, 0.5], 159)])
def test_a_code_in_the_target_is_no_target(missing, rows):
    y = np.where(np.arange(200) % 5, np.arange(200) / 2, -999)
    found = dataset("table", write_table("t.csv", {"x": np.sin(range(200)), "y": y}), data__missing=missing)
    assert sum(found.facts.examples.values()) == rows


@pytest.mark.parametrize(
    ("first", "is_id"),
    [
        (np.arange(300), True),
        (np.arange(300.0), True),
        (np.arange(5001, 5301), True),
        (RNG.permutation(300), True),
        (np.arange(300) // 2, False),
    ],
)
def test_a_row_counter_is_an_id(first, is_id):
    columns = {"instant": first, "x": np.sin(range(300)), "y": np.cos(range(300))}
    assert (dataset("table", write_table("t.csv", columns)).input.columns[0].kind == "ignored") == is_id


def test_a_counter_that_is_the_only_column_is_learned_from():
    file = write_table("t.csv", {"x": range(1, 41), "y": np.arange(40) * 2.5})
    assert dataset("linear_regression", file).input.columns[0].kind == "number"


def test_weights_come_from_a_column_that_is_no_input():
    columns = {"w": [1, 3] * 50, "x": np.sin(range(100)), "y": [0, 1] * 50}
    found = dataset("table", write_table("t.csv", columns), data__weight="w")
    assert found.input.shape == (1,) and np.array_equal(found.train.weights, 0.5 + found.train.y)
    with pytest.raises(zoo.ZooError, match=r"line 4.*below zero"):
        dataset("table", write_table("t.csv", columns | {"w": [1, 1, -1, *[1] * 97]}), data__weight="w")


def test_a_table_of_two_thousand_columns_is_read():
    from zoo.data.tables.opening import open_table

    np.savetxt("wide.csv", RNG.normal(size=(2100, 2000)), "%.4f", ",")
    assert open_table(Path("wide.csv"), "no", None, []).count == 2100
