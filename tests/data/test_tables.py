import csv
import datetime
import gzip
import io
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pytest
from conftest import dataset, trained
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import zoo
from zoo.data import disk
from zoo.data.tables.cells import parse_date, parse_number

HEADER = ["order_id", "città", "price", "weight", "day", "remark", "size"]


def example_rows(count=60):
    rng = np.random.default_rng(0)
    return [
        [
            100 + number,
            ["Köln", "Málaga", "Zürich"][number % 3],
            round(float(rng.uniform(900, 9000)), 2),
            None if number % 7 == 3 else round(float(rng.uniform(1, 9)), 1),
            datetime.date(2024, 1, 1) + datetime.timedelta(number * 5),
            f'note {number}, with "quotes"; and more',
            ["small", "large"][number % 2],
        ]
        for number in range(count)
    ]


def as_csv(rows=None, header=HEADER, cell=str, empty="", **dialect):
    lines = [[empty if value is None else cell(value) for value in row] for row in rows or example_rows()]
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows(
        [header, *lines] if header else lines
    )
    return text.getvalue()


def written(content, name="data.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def german(value):
    if isinstance(value, datetime.date):
        return value.strftime("%d.%m.%Y")
    return f"{value:,}".translate({44: 46, 46: 44}) if isinstance(value, float) else str(value)


def american(value):
    if isinstance(value, datetime.date):
        return value.strftime("%m/%d/%Y")
    return f"${value:,}" if isinstance(value, float) else str(value)


CLEAN = as_csv()
SAVED_FORMS = {
    "semicolons and decimal commas": as_csv(cell=german, delimiter=";"),
    "thousands and month first": as_csv(cell=american),
    "tabs": as_csv(delimiter="\t"),
    "all quoted": as_csv(quoting=csv.QUOTE_ALL),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": as_csv(lineterminator="\r\n").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "old mac": as_csv(lineterminator="\r"),
    "title": "Orders, spring\n\nExported by the shop\n" + CLEAN,
    "padded title": "Orders,,,,,,\n,,,,,,\n" + CLEAN,
    "comments": '# a "remark, here\n' + CLEAN.replace("\n110,", "\n# checked\n110,") + "# the end\n",
    "blank rows": CLEAN.replace("\n11", "\n\n,,,,,,\n  \n11"),
    "stray spaces": as_csv(cell=lambda value: f" {value} ", header=[f" {name}" for name in HEADER]),
    "n/a": as_csv(empty="N/A"),
    "letter case": as_csv(header=[name.upper() for name in HEADER])
    .replace("Köln", "KÖLN", 3)
    .replace("small", "Small.", 2),
    "separator at the end": CLEAN.replace("\n", ",\n"),
    "total": CLEAN + "Total,,300000,250,,,large\n",
    "bare total": CLEAN + f",,{sum(row[2] for row in example_rows()):.2f},,,,large\n",
    "header again": CLEAN.replace("\n130,", "\n" + ",".join(HEADER) + "\n130,"),
}


def assert_same_as_clean(source):
    found, clean = dataset("table", source), dataset("table", written(CLEAN, "clean.csv"))
    assert found.outcome.classes == ["large", "small"] and np.array_equal(found.train.y, clean.train.y)
    assert np.array_equal(found.train.x, clean.train.x) and found.spec == clean.spec


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_file_as_people_save_it_gives_what_the_clean_one_gives(form):
    assert_same_as_clean(written(SAVED_FORMS[form]))


def test_gzip_parquet_workbooks_and_patterns_give_the_same():
    assert_same_as_clean(written(gzip.compress(CLEAN.encode()), "data.CSV.gz"))
    duckdb.sql("COPY (FROM 'clean.csv') TO 'data.parquet'")
    assert_same_as_clean("data.parquet")
    book = openpyxl.Workbook()
    book.active.append(["Only notes here"])
    sheet = book.create_sheet("orders")
    for row in (["Orders"], [], HEADER, *example_rows(), ["Total", None, 5]):
        sheet.append(row)
    book.save("data.xlsx")
    assert_same_as_clean("data.xlsx")
    written(as_csv(example_rows()[:25]), "part1.csv")
    written(as_csv([row[::-1] for row in example_rows()[25:]], HEADER[::-1]), "part2.csv")
    assert_same_as_clean("part*.csv")


def test_each_column_is_treated_as_its_kind_and_learned_from_training_rows_only():
    found = dataset("table", written(CLEAN))
    columns = {column.name: column for column in found.input.columns}
    assert [column.kind for column in columns.values()] == [
        "ignored",
        "category",
        "number",
        "number",
        "date",
        "ignored",
        "ignored",
    ]
    weights = [example_rows()[row][3] for row in found.train.rows]
    assert columns["weight"].flag_empty and columns["weight"].fill == pytest.approx(
        np.median([w for w in weights if w])
    )
    scaled = found.train.x[:, 3] * found.spec.scale[3] + found.spec.offset[3]
    assert (scaled.mean(), scaled.std()) == pytest.approx((0, 1), abs=1e-5)


def test_a_recipe_can_choose_the_target_and_types_and_exclude_columns():
    settings = {"data__target": 3, "data__exclude": "Day", "data__types": {"weight": "category"}}
    found = dataset("table", written(CLEAN), **settings)
    assert (found.outcome.task, found.outcome.targets) == ("regression", ["price"])
    assert [column.kind for column in found.input.columns][3:5] == ["category", "ignored"]
    assert dataset("table", written(as_csv(header=None)), data__target=[3, 1]).spec.outputs == 2


@pytest.mark.parametrize(
    ("content", "settings", "words"),
    [
        (CLEAN, {"data__target": "prize"}, 'Did you mean "price"? The choices are: order_id, città'),
        ("Title\n" + CLEAN.replace("\n110,", "\n110,9,"), {}, "line 13 has 8 cells, but the other rows have 7"),
        (CLEAN.replace("\n110,", "\n"), {}, "line 12 has 6 cells"),
        (CLEAN.replace("\n100,", "\n100,9,"), {}, "line 2 has 8 cells"),
        ("", {}, "it is empty"),
        (",".join(HEADER) + "\n", {}, "but no rows"),
        (
            "\n" + CLEAN.replace(f",{example_rows()[9][2]},", ",ca. 12,"),
            {},
            'line 12, column "price": "ca. 12" is not a number, but 59 of 60',
        ),
        ("when,y\n" + "".join(f"0{n % 9 + 1}/02/2024,{n % 2}\n" for n in range(20)), {}, "day or its month first"),
        ("x;y\n" + "".join(f"1.{n + 100};{n % 2}\n" for n in range(20)), {}, "data.decimal"),
        (CLEAN, {"data__target": "remark"}, "different value in most rows"),
        (CLEAN, {"fit__augment__flip": True}, "is for images, but the data is a table"),
        ("a," * 5001 + "\n" + "1," * 5001, {}, "the limit is 5,000"),
        (CLEAN.replace("note 9,", "x" * 1_100_000), {}, "1,000,000"),
        ("x,y\n" + "".join(f"1,c{n}\n" for n in range(10_100)), {}, "more than 10,000 classes"),
    ],
    ids=range(14),
)
def test_a_bad_or_ambiguous_file_gets_its_cause(content, settings, words):
    with pytest.raises(zoo.ZooError) as error:
        dataset("table", written(content), **settings)
    assert words in str(error.value)


def test_many_short_rows_are_refused_before_duckdb_keeps_a_record_of_each(monkeypatch):
    monkeypatch.delattr("zoo.data.tables.duck.DuckTable._read_body")
    with pytest.raises(zoo.ZooError, match="line 50002 has 2 cells, but the other rows have 4"):
        dataset("table", written("a,b,c,y\n" + "1,2,3,4\n" * 50_000 + "1,2\n" * 50_000))


@given(st.decimals(-(10**9), 10**9, places=2), st.sampled_from([",.", ".,", " ,", "'."]))
def test_a_number_reads_back_however_it_is_grouped(value, marks):
    assert parse_number(f"{value:,}".translate({44: marks[0], 46: marks[1]}), marks[1]) == float(value)


@pytest.mark.parametrize(
    ("text", "value"),
    [("(1.5)", -1.5), ("−2", -2), ("3-", -3), ("1e3", 1000), ("5 %", 5), ("1,5", None), ("--1", None), ("1-2", None)],
)
def test_number_spellings(text, value):
    assert parse_number(text, ".") == value


@given(
    st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2100, 1, 1)),
    st.sampled_from(["%Y-%m-%dT", "%d/%m/%Y ", "%d %b %Y ", "%B %d, %Y "]),
)
def test_a_date_reads_back_however_it_is_spelled(moment, form):
    days = (moment.replace(second=0, microsecond=0) - datetime.datetime(1970, 1, 1)).total_seconds() / 86400
    for clock in ("%H:%M", "%I:%M %p"):
        assert parse_date(moment.strftime(form + clock), day_first=True) == pytest.approx(days, abs=1e-6)


def test_a_repeating_id_stays_on_one_side_and_a_giveaway_is_named():
    rows = [
        [f"C{number // 5}", number % 7, number // 5 % 2 * 10 + number % 3, number // 5 % 2] for number in range(300)
    ]
    found = dataset("table", written(as_csv(rows, ["customer", "x", "refund", "left"])))
    train, validation, test = (set(each.rows // 5) for each in (found.train, found.validation, found.test))
    assert len(test) == 12 and not train & (test | validation) and not test & validation
    assert [note.split('"')[1] for note in found.notes] == ["customer", "refund"]


def test_a_split_by_time_tests_on_the_latest_rows():
    found = dataset("table", written(as_csv(example_rows()[::-1])), data__time="day")
    assert found.test.rows.max() < found.validation.rows.min() <= found.validation.rows.max() < found.train.rows.min()


def test_a_table_on_disk_gives_what_one_in_memory_gives(monkeypatch):
    in_memory = dataset("table", written(CLEAN))
    monkeypatch.setattr(disk, "LOAD_WHOLE_BYTES", 0)
    on_disk = dataset("table", "data.csv")
    assert isinstance(on_disk.train.source, disk.DiskArray) and np.array_equal(on_disk.test.x, in_memory.test.x)


@pytest.fixture(scope="module")
def price_run(tmp_path_factory):
    home = tmp_path_factory.mktemp("price")
    rows = [[*row[:2], 1000 * (row[3] or 5) - 6000 * (row[6] == "small"), *row[3:]] for row in example_rows()]
    rows[5][2] = None
    header = [*HEADER[:5], 'x"; DROP TABLE cells; --', HEADER[6]]
    written(
        as_csv(
            rows, header, lambda value: value.strftime("%d/%m/%Y") if isinstance(value, datetime.date) else str(value)
        ),
        home / "data.csv",
    )
    return zoo.train("linear_regression", data=home / "data.csv", target="price", out=home / "run", verbose=False)


def test_prediction_matches_columns_by_name_and_carries_the_id(price_run, command):
    written(
        "SIZE;extra;Weight;day;Città;Order ID\nsmall;x;2,5;01/02/2024;Paris;=A1\nlarge;y;;03/04/2024;Köln;7\n",
        "new.csv",
    )
    status, out, _ = command("predict", price_run.path, "new.csv")
    rows = list(csv.reader(io.StringIO(out)))
    assert status == 0 and rows[0] == ["input", "prediction"] and [row[0] for row in rows[1:]] == ["'=A1", "7"]
    assert float(rows[2][1]) == pytest.approx(5000, rel=0.02) and rows[1][1].startswith("-")
    row = {"città": "Paris", "weight": 2.5, "day": datetime.date(2024, 2, 1), "size": "small"}
    assert zoo.Predictor(price_run.path).predict(row)[0, 0] == pytest.approx(float(rows[1][1]), rel=1e-5)
    assert np.array_equal(zoo.prepare(price_run.path, [row])[0], zoo.prepare(price_run.path, "new.csv")[0])
    assert "lacks the column weight" in command("predict", price_run.path, written("size,day,città\nsmall,,Köln\n"))[2]


def test_a_regression_run_has_its_own_report_and_lists_what_was_left_out(price_run, command):
    assert price_run.metrics["test"]["r2"] > 0.999 and (price_run.path / "residuals.png").exists()
    assert 'data row 6",it has no target' in (price_run.path / "left_out.csv").read_text()
    again = zoo.evaluate(price_run.path, price_run.path.parent / "data.csv")
    assert again["rmse"] == pytest.approx(price_run.metrics["test"]["rmse"], abs=0.01)
    assert (
        "int8 is for image models"
        in command("export", price_run.path, "--format", "litert", "--int8", "--output", "x")[2]
    )


def test_a_rare_class_keeps_calibrated_probabilities_and_gets_a_threshold(command):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 2)).round(3)
    fraud = rng.random(6000) < 1 / (1 + np.exp(4 - 1.5 * x[:, 0]))
    written(as_csv([[*row, ["fine", "fraud"][int(y)]] for row, y in zip(x, fraud, strict=True)], ["a", "b", "kind"]))
    run = zoo.train("table", data="data.csv")
    assert run.card.positive == "fraud" and run.card.threshold < 0.4 and (run.path / "roc.png").exists()
    assert {"balanced_accuracy", "recall", "pr_auc", "majority_accuracy"} <= run.metrics["test"].keys()
    rows = list(csv.DictReader(io.StringIO(command("predict", run.path, "data.csv", "--probabilities")[1])))
    chances = np.array([float(row["probability_fraud"]) for row in rows])
    assert chances.mean() == pytest.approx(fraud.mean(), rel=0.15)
    assert np.mean([row["prediction"] == "fraud" for row in rows] == (chances >= run.card.threshold)) > 0.999


def test_linear_regression_reaches_least_squares_on_25_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(80, 10, (25, 1)) + rng.normal(0, 3, (25, 3))
    trainer = trained("linear_regression", (x, x.sum(axis=1) + rng.normal(0, 2, 25)))
    x, y = trainer.dataset.train.x, trainer.dataset.train.y
    least = np.linalg.lstsq(np.c_[x, np.ones(len(x))].astype(float), y)[1][0]
    assert np.sum((np.asarray(trainer.model(x)) - y) ** 2) == pytest.approx(least, rel=0.01)


@pytest.mark.parametrize(
    ("recipe", "file"), [("logistic_regression", "data-03-diabetes.csv"), ("softmax_regression", "data-04-zoo.csv")]
)
def test_linear_classifiers_match_scikit_learn(data, recipe, file):
    trainer = trained(recipe, data / "tables" / file, model__l2=0.002)
    train, spec = trainer.dataset.train, trainer.dataset.spec
    scaled = train.x * spec.scale + spec.offset
    theirs = LogisticRegression(alpha=2 * 0.002 * len(train), tol=1e-8, max_iter=9999).fit(scaled, train.y)
    assert log_loss(train.y, np.asarray(trainer.model(train.x))) == pytest.approx(
        log_loss(train.y, theirs.predict_proba(scaled)), rel=0.02
    )


def test_a_spreadsheets_numbers_for_dates_are_dates_in_a_column_that_is_named_so():
    rows = [[45292 + 3 * n, 45292 + n * n, 45292 + n * n, n % 2] for n in range(40)]
    header = ["Order Date", "income", "sales to date", "y"]
    serials = dataset("table", written(as_csv(rows, header)))
    for row in rows:
        row[0] = datetime.date(1899, 12, 30) + datetime.timedelta(row[0])
    assert [column.kind for column in serials.input.columns[:3]] == ["date", "number", "number"]
    assert np.array_equal(serials.train.x, dataset("table", written(as_csv(rows, header))).train.x)


def test_each_column_of_a_very_wide_table_is_read_as_itself():
    x = np.random.default_rng(0).normal(size=(30, 150)).round(3)
    rows = [[*row, "ab"[n % 2]] for n, row in enumerate(x.tolist())]
    rows[3][70] = f"{rows[3][70]} €"
    data = dataset("table", written(as_csv(rows, [*(f"x{n}" for n in range(150)), "y"])))
    assert np.array_equal(data.train.x, np.float32(x[data.train.rows]))
