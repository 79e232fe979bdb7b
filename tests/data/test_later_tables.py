"""What training knew of its table holds for the tables that come afterwards."""

import csv
import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from conftest import dataset, write_table

import zoo
from zoo.inference.preparing import as_array

ROWS = np.arange(60)
SIZES = np.random.default_rng(0).integers(10, 99, 60)


def prepared(found, source):
    return as_array(source, found.input)


def kinds(found):
    return [column.kind for column in found.input.columns]


@pytest.mark.parametrize("separator", ["\t", ";", ","])
def test_a_stated_decimal_mark_holds_at_prediction(separator):
    columns = {"weight": [f"1.{250 + n}" for n in ROWS], "age": SIZES, "y": ROWS % 2}
    found = dataset("table", write_table("a.csv", columns, separator), data__decimal=",")
    assert prepared(found, "a.csv")[0, 0] == prepared(found, {"weight": "1.250", "age": 3})[0, 0] == 1250
    assert prepared(found, write_table("b.csv", {"weight": ["1.250", "1.5"], "age": [1, 2]}))[0, 0] == 1.25
    pl.DataFrame({"weight": [1.125], "age": [1]}).write_parquet("c.parquet")
    assert prepared(found, "c.parquet")[0, 0] == 1.125


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, values in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in (["x", "y"], *([int(value), n % 2] for n, value in enumerate(values))):
            sheet.append(row)
    book.save("a.xlsx")
    return "a.xlsx"


def test_a_stated_sheet_holds_at_prediction_and_a_hidden_one_is_no_rival():
    found = dataset("table", workbook(old=SIZES * 2, new=SIZES[:30]), data__sheet="new")
    assert prepared(found, workbook(old=SIZES, new=[7, 8]))[:, 0].tolist() == [7, 8]
    assert prepared(found, workbook(renamed=[9], hidden=SIZES))[:, 0].tolist() == [9]
    with pytest.raises(zoo.ZooError, match="several sheets"):
        prepared(found, workbook(one=SIZES, other=[7, 8]))


@pytest.mark.parametrize("spelled", [("no", "yes"), ("0", "1"), ("F", "T")])
def test_every_way_to_say_yes_and_no_is_the_same(spelled):
    found = dataset("table", write_table("a.csv", {"auto": np.array(spelled)[ROWS % 2], "x": SIZES, "y": ROWS % 3}))
    forms = [prepared(found, {"auto": list(each), "x": [1, 1]}) for each in (spelled, (False, True), "NY", (0, 1))]
    assert not np.array_equal(*forms[0]) and all(np.array_equal(form, forms[0]) for form in forms)


def test_na_is_a_label_among_codes_and_a_gap_among_words():
    columns = {"zone": np.resize(["EU", "NA", "APAC", ""], 60), "sex": np.resize(["MALE", "FEMALE", "NA"], 60)}
    found = dataset("table", write_table("a.csv", columns | {"y": np.resize(["NA", "EU", "SA", "EU", "EU"], 60)}))
    assert [column.categories for column in found.input.columns[:2]] == [
        ["", "apac", "eu", "na"],
        ["", "female", "male"],
    ]
    assert found.outcome.classes == ["EU", "NA", "SA"] and not found.left_out
    assert prepared(found, {"zone": "NA", "sex": "NA"}).tolist() == [[0, 0, 0, 1, 1, 0, 0]]


def test_a_folders_name_is_no_column(monkeypatch):
    Path("a=7").mkdir()
    monkeypatch.setenv("ZOO_CACHE", "c0=7/[x]")
    pl.DataFrame({"a": SIZES, "y": ROWS % 2}).write_parquet("a=7/data.parquet")
    for name in ("a=7/data.parquet", write_table("a=7/data.csv", {"a": SIZES, "y": ROWS % 2})):
        found = dataset("table", name)
        assert np.array_equal(found.train.x[:, 0], SIZES[found.train.rows])


def test_another_unit_is_refused():
    found = dataset("table", write_table("a.csv", {"mass": [f"{n} kg" for n in SIZES], "y": ROWS % 2}))
    with pytest.raises(zoo.ZooError, match="it is in lb, but the model takes kg"):
        prepared(found, {"mass": "12 lb"})


def test_every_row_is_answered_and_a_rating_is_no_total():
    ratings = np.resize(["Good", "Average", "Poor", "Sum"], 60)
    found = dataset("table", write_table("a.csv", {"rating": ratings, "size": SIZES, "y": SIZES * 1.5 + ROWS}))
    assert not found.left_out
    later = {"rating": ["Good", "Poor", "Good", "Poor", "Sum", "Average"], "size": [20, 30, 40, 10, 100, "Total"]}
    assert len(prepared(found, write_table("b.csv", later))) == 6


def test_the_first_of_a_few_rows_of_words_is_no_header():
    Path("a.csv").write_text("red,big,yes\nblue,small,no\nred,small,no\n" * 20)
    Path("b.csv").write_text("red,big\nblue,small\n")
    assert len(prepared(dataset("table", "a.csv"), "b.csv")) == 2


@pytest.mark.parametrize(("word", "groups"), [("Subtotal", 3), ("Total", 1100), ("North total", 5), ("Average", 4)])
def test_subtotals_are_left_out_of_a_table_of_any_length(word, groups):
    lines, rng = ["shop,sold,y"], np.random.default_rng(0)
    for _ in range(groups):
        values = rng.integers(1, 999, (100, 2))
        summary = values.mean(axis=0).round(2) if word == "Average" else values.sum(axis=0)
        lines += [*(f"s{a % 3},{a},{b}" for a, b in values), f"{word},{summary[0]},{summary[1]}"]
    Path("a.csv").write_text("\n".join(lines))
    found = dataset("table", "a.csv")
    assert [name.split()[-1] for name, _ in found.left_out] == [str(101 * n) for n in range(1, groups + 1)]


def test_a_frames_own_types_count():
    frame = pd.DataFrame(
        {
            "count": pd.array([None, *SIZES[1:]], "Int64"),
            "flag": pd.array([None, *(ROWS[1:] % 2 == 0)], "boolean"),
            "grade": pd.Categorical(ROWS % 4 * 10),
            "wait": pd.to_timedelta(SIZES * 1000, "s"),
            "at": [datetime.time(n % 24, 30) for n in SIZES],
            "parts": [[n % 2, 1] for n in ROWS],
            "y": ROWS % 2,
        }
    )
    found = dataset("table", frame)
    assert kinds(found) == ["number", "category", "category", "number", "number", "ignored", "ignored"]
    x = prepared(found, frame)
    assert np.array_equal(x[:, -2:], np.c_[SIZES * 1000, SIZES % 24 * 3600 + 1800])
    frame.to_csv("a.csv", index=False)
    assert np.array_equal(prepared(found, "a.csv"), x) and np.array_equal(prepared(found, frame.iloc[0]), x[:1])
    others = pl.DataFrame({name: frame[name].to_list() for name in ("at", "y")} | {"parts": [[1, 2], [3]] * 30})
    others.write_parquet("a.parquet")
    for source in (others, "a.parquet"):
        assert kinds(dataset("table", source, data__target="y")) == ["number", "ignored", "ignored"]


def test_spaces_before_a_quoted_cell_are_passed_over_and_the_csv_module_is_left_as_it_was():
    Path("a.csv").write_text("x,town,y\n" + "".join(f'{n},   "Bern, {"AB"[n % 2]}",  "{n % 3}"\n' for n in SIZES))
    limit = csv.field_size_limit()
    assert dataset("table", "a.csv").input.columns[1].categories == ["bern, a", "bern, b"]
    assert csv.field_size_limit() == limit
