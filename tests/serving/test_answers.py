import base64
import csv
import io
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import pytest
from conftest import ROOT, python, scenes
from PIL import Image, ImageDraw
from servers import BOUNDARY, form, house_run, serving

import zoo
from zoo.serving.answering import replies_to
from zoo.serving.jobs import Job
from zoo.serving.options import options_in

ROW = {"<b>town": "Bern", "area": 100, "=garden": 5, "built": "2001-02-13"}


def encoded(picture, kind="png"):
    picture.save(file := io.BytesIO(), kind)
    return file.getvalue()


def drawn(*points):
    ImageDraw.Draw(picture := Image.new("L", (140, 160), "white")).line(points, "black", 6)
    return encoded(picture)


SEVEN, ONE = drawn((30, 30), (90, 30), (55, 120)), drawn((70, 20), (60, 120))


@pytest.fixture(scope="module")
def houses(tmp_path_factory):
    return house_run(tmp_path_factory.mktemp("houses"))


@pytest.fixture(scope="module")
def table(houses):
    with serving(houses[0]) as server:
        yield server


@pytest.fixture(scope="module")
def photos(photo_run):
    with serving(photo_run[0].path) as server:
        yield server


@pytest.fixture
def same_as_command(command):
    def check(found, *arguments):
        expected = list(map(json.loads, command("predict", *arguments, "--json")[1].splitlines()))
        assert expected and found == [
            {
                name: pytest.approx(cell, rel=1e-5, abs=2e-6) if type(cell) is float else cell
                for name, cell in each.items()
            }
            for each in expected
        ]

    return check


def saved(files):
    for name, content in files:
        Path(name).write_bytes(content)
    return [name for name, _ in files]


def test_photos_get_the_commands_answers(photos, photo_run, same_as_command):
    files = [(f"青 {n}.png", path.read_bytes()) for n, path in enumerate(sorted(photo_run[1].rglob("*.png")))]
    files += [
        ("large.jpg", encoded(scenes(1)[0].resize((900, 700)), "jpeg")),
        ("a.webp", encoded(scenes(1)[0], "webp")),
    ]
    for some in (files, files[:1], files[-2:]):
        found = photos.predict(some, "top=2&probabilities=true")
        same_as_command(found, photo_run[0].path, *saved(some), "--top", 2, "--probabilities", "--unfamiliar")
    assert photos.predict(files[0][1]) == [photos.predict(files[:1])[0] | {"input": "image"}]


def test_a_heat_map_is_the_one_that_the_predictor_gives(photos, photo_run):
    from zoo.report.sheets import with_heat

    file = photo_run[1] / "青/0.png"
    (answer,) = photos.predict(file.read_bytes(), "explain=true")
    found = Image.open(io.BytesIO(base64.b64decode(answer["heat_map"].removeprefix("data:image/png;base64,"))))
    seen = Image.fromarray(zoo.prepare(photo_run[0].path, file)[0].astype("uint8"))
    assert np.array_equal(found, with_heat(seen, zoo.Predictor(photo_run[0].path).explain(file)[0]))


def test_a_table_gets_the_commands_answers_in_every_form(table, houses, same_as_command):
    run, file = houses
    text = file.read_text()
    rows = list(csv.DictReader(io.StringIO(text)))
    typed = [
        row | {"area": float(row["area"]), "=garden": int(row["=garden"]) if row["=garden"] else None} for row in rows
    ]
    for body in (text.encode(), [("a.csv", text.replace(",", ";").encode("utf-16"))], {"rows": rows}, {"rows": typed}):
        same_as_command(table.predict(body, "interval=0.8"), run, file, "--interval", 0.8, "--unfamiliar")
    assert table.predict({"rows": [list(ROW.values())]}) == table.predict({"rows": [ROW]})


def test_contributions_are_those_of_zoo_explain_and_a_csv_answer_keeps_text_as_text(table, houses, command):
    command("explain", houses[0], houses[1], "--output", "why.csv")
    expected = list(csv.DictReader(io.StringIO(Path("why.csv").read_text())))
    text = table.ask("/predict?explain=true", houses[1].read_bytes(), accept="text/csv")[1]
    assert "'=garden" in expected[0]
    assert [{name: row[name] for name in expected[0]} for row in csv.DictReader(io.StringIO(text))] == expected
    (answer,) = table.predict({"rows": [ROW | {"area": 5000}]}, "explain=true")
    assert answer["average"] + sum(answer["contributions"].values()) == pytest.approx(answer["prediction"], rel=1e-5)
    assert answer["unfamiliar"] and '"area" is far outside' in answer["unfamiliar_because"]


def test_pairs_come_two_by_two(same_as_command):
    files = [("a.png", SEVEN), ("b.png", ONE), ("c.png", ONE), ("d.png", ONE)] * 5
    with serving("mnist_siamese") as server:
        for some in (files[:2], files):
            found = server.predict(some, "threshold=0.3")
            same_as_command(found, "mnist_siamese", *saved(some), "--threshold", 0.3, "--unfamiliar")
        assert "422 this model compares inputs two by two" in server.refusal(files[:3])
        assert "422 reasons are given for a model of one picture" in server.refusal(files, "explain=1")


def test_an_exported_model_of_tags_cannot_tell_what_is_unfamiliar(same_as_command):
    model, file = ROOT / "tests/format_2/model.onnx", ROOT / "tests/format_2/data.csv"
    with serving(model) as server:
        found = server.predict(file.read_bytes(), "top=2&threshold=0.2")
    assert {each.pop("unfamiliar") for each in found} == {None}
    same_as_command(found, model, file, "--top", 2, "--threshold", 0.2)


def test_a_model_of_arrays_takes_lists_of_numbers():
    model = keras.Sequential([keras.Input((5, 2)), keras.layers.Flatten(), keras.layers.Dense(2)])
    x = np.random.default_rng(0).normal(size=(3, 5, 2))
    with serving(zoo.save(model, "run").path) as server:
        found = [
            [cell for name, cell in each.items() if "prediction" in name]
            for each in server.predict({"rows": x.tolist()})
        ]
        np.testing.assert_allclose(found, model(x), atol=1e-5)
        for rows in ([[1, 2]], [["a.npy"]], ["a.npy"], [[10**400] * 10], [[None] * 10], [[[1], 2]], [[1e300] * 10]):
            assert server.refusal({"rows": rows}).startswith("422")
        assert server.refusal(SEVEN).startswith("415 this model takes JSON")


def test_requests_in_one_batch_do_not_change_one_anothers_answers(houses, monkeypatch):
    predictor, sizes = zoo.Predictor(houses[0]), []
    rows = [ROW | {"area": 30 + number, "=garden": None} for number in range(40)]
    alone, answers, options = predictor.predict(rows)[:, 0], predictor.answers, options_in(predictor, b"")
    assert predictor.unfamiliar(rows).all() and not predictor.unfamiliar(rows[0])[0]
    monkeypatch.setattr(
        predictor, "answers", lambda batch, **more: sizes.append(len(batch.x)) or answers(batch, **more)
    )
    bodies = [json.dumps({"rows": [row]}).encode() for row in [ROW | {"area": "large"}, *rows]]
    wrong, *others = replies_to([Job(predictor, options, b"", body, False) for body in bodies])
    found = [json.loads(reply.body)["predictions"][0] for reply in others]
    assert wrong.status == 422 and sizes == [16, 16, 8] and not any(each["unfamiliar"] for each in found)
    np.testing.assert_allclose([each["prediction"] for each in found], alone, rtol=1e-5)


def test_concurrent_clients_each_get_their_own_answer(photos, photo_run):
    pictures = [Image.open(path) for path in sorted(photo_run[1].rglob("*.png"))]
    files = [(str(n), encoded(pictures[n % 36].resize((200, 200)) if n % 3 else pictures[n % 36])) for n in range(150)]
    expected = zoo.Predictor(photo_run[0].path).predict([content for _, content in files]).max(axis=1)
    with ThreadPoolExecutor(16) as pool:
        found = list(pool.map(lambda n: photos.predict([files[n]], f"top={1 + n // 5 % 2}")[0], range(150)))
    assert [(each["input"], "prediction_2" in each) for each in found] == [(str(n), n // 5 % 2) for n in range(150)]
    np.testing.assert_allclose([each["confidence"] for each in found], expected, atol=1e-5)


def test_a_large_model_answers_a_crowd_as_it_does_one_client():
    with serving("mnist_deep_cnn") as server, ThreadPoolExecutor(8) as pool:
        alone = [server.predict(each)[0]["confidence"] for each in (SEVEN, ONE)]
        found = [each[0]["confidence"] for each in pool.map(server.predict, [SEVEN, ONE] * 20)]
    assert found == pytest.approx(alone * 20, abs=1e-5) and alone[0] != alone[1]


def test_a_bad_file_cell_or_parameter_is_named(photos, table):
    multipart = f"multipart/form-data; boundary={BOUNDARY}"
    header = ",".join(ROW).encode()
    for found, expected in [
        (photos.refusal([("a.png", SEVEN), ("cut.png", SEVEN[:200])]), "422 cannot read cut.png"),
        (photos.refusal([("notes.jpg", b"words")]), "422 cannot read notes.jpg: it is not a JPEG"),
        (photos.refusal(b""), "422 the request has no body"),
        (photos.refusal(form(("a", SEVEN), field="file"), content_type=multipart), '422 the form has the field "file"'),
        (photos.refusal(form(("a", SEVEN))[:-30], content_type=multipart), "400 the multipart form is cut off"),
        (
            photos.refusal(f"--{BOUNDARY}\r\nno header\r\n".encode(), content_type=multipart),
            "400 the multipart form is malformed",
        ),
        (photos.refusal(SEVEN, "top=0"), '422 the query parameter "top" is "0"'),
        (photos.refusal(SEVEN, "treshold=1"), 'Did you mean "threshold"?'),
        (photos.refusal(SEVEN, "interval=0.9"), "422 an interval is for a model that predicts numbers"),
        (table.refusal({"rows": [ROW, ROW | {"area": "large"}]}), '422 the rows, row 2, column "area": "large"'),
        (table.refusal({"rows": [ROW | {"area": [1]}]}), '422 row 1, column "area"'),
        (table.refusal({"rows": [ROW | {"area": 1e300}]}), 'column "area"'),
        (table.refusal({"rows": [{"area": 1}]}), "422 the rows lacks the column <b>town"),
        (table.refusal([("new.csv", header + b"\nBern,1,1,\nBern,x1x,1,")]), '422 new.csv, line 3, column "area"'),
        (table.refusal(b'{"rows": ' + b"[" * 5000), "400 the body is not JSON"),
        (table.refusal([("a.png", SEVEN)]), "415 a.png is not text"),
    ]:
        assert expected in found


def test_a_request_cannot_name_a_path_or_a_url(photos, table, photo_run, houses):
    picture = str(photo_run[1] / "青/0.png")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.csv"
        for server, name in ((photos, picture), (table, str(houses[1])), (photos, url), (table, url)):
            listing = f"file\n{name}\n".encode()
            for body in (name.encode(), listing, [(name, b"")], {"rows": name}, {"rows": [name]}, {"rows": [[name]]}):
                assert server.refusal(body).startswith("422")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_openapi_has_the_models_own_columns_and_classes(photos, table, houses):
    operation = photos.ask("/openapi.json")[1]["paths"]["/predict"]["post"]
    answer = operation["responses"]["200"]["content"]["application/json"]["schema"]["properties"]["predictions"][
        "items"
    ]
    assert set(answer["properties"]["prediction"]["enum"]) == {"=1+1", "<b>green", "青"}
    assert [each["name"] for each in operation["parameters"]] == ["top", "probabilities", "explain"]
    body = table.ask("/openapi.json")[1]["paths"]["/predict"]["post"]["requestBody"]["content"]["application/json"]
    row = body["schema"]["properties"]["rows"]["items"]["anyOf"][0]
    assert row["required"] == list(ROW) and row["properties"]["<b>town"]["anyOf"][0]["enum"] == ["<i>Linz</i>", "Bern"]
    assert not table.predict({"rows": row["examples"]})[0]["unfamiliar"]
    assert str(houses[1].parent) not in json.dumps(table.ask("/model"))


@pytest.mark.parametrize("name", ["photos", "table"])
def test_schemathesis_finds_no_fault(name, request):
    """A schema cannot say which bytes are a picture, or which text is a date, so not all that fits it is accepted."""
    url = f"{request.getfixturevalue(name).url}/openapi.json"
    options = ["--checks", "all", "--exclude-checks", "positive_data_acceptance", "--max-examples", 25, "--seed", 0]
    done = python("-m", "schemathesis.cli", "run", url, *options)
    assert done.returncode == 0 and "Tested: 3" in done.stdout, done.stdout + done.stderr
