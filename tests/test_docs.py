"""The docs' `sh` and `python` examples run, page by page and in order. `console` examples are too slow for that."""

import re
import shlex
from pathlib import Path

import nbformat
import numpy as np
import pytest
from conftest import ROOT, paint, python, same_weights
from nbclient import NotebookClient
from pages import with_section
from PIL import Image, ImageDraw
from write_reference import sections

import zoo

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(sh|python|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def lay_out_a_users_files():
    for name, strokes in (("seven", [(30, 30), (90, 30), (55, 120)]), ("one", [(70, 20), (60, 120)])):
        picture = Image.new("RGB", (140, 160), "white")
        ImageDraw.Draw(picture).line(strokes, "navy", 5)
        for folder in (".", "known", "new"):
            Path(folder).mkdir(exist_ok=True)
            picture.save(f"{folder}/{name}.png")
    paint("photos", {"cats": 8, "dogs": 8, "owls": 8}, (16, 16))
    rng = np.random.default_rng(0)
    rows = [
        f"{n},{rng.choice(['Bern', 'Linz'])},{rng.integers(3000, 3004)},{n % 40 + 20},{n % 40 * 9 + n % 7}"
        for n in range(80)
    ]
    for name in ("houses.csv", "new_houses.csv"):
        Path(name).write_text("\n".join(["id,town,district,area,price", *rows]))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.stem
)
def test_a_pages_examples_run(page, command):
    lay_out_a_users_files()
    names = {"__name__": "example"}
    for language, code in EXAMPLE.findall(page.read_text()):
        if file := re.match(r"# (\w+\.(?:toml|py))\n", code):
            Path(file[1]).write_text(code)
        elif language == "python":
            exec(code, names := {"__name__": "example"} if "# No zoo" in code else names)
            assert "# No zoo" not in code or names.get("digit") == "7" or 150 < names["price"].item() < 300
        else:
            for line in code.replace("\\\n", " ").splitlines():
                words = shlex.split(line.replace("python -m zoo.", "zoo "), comments=True)
                status, _, errors = command(*words[1:])
                assert (words[0], status) == ("zoo", 0), f"{line}\n{errors}"


def test_a_notebook_reads_a_table_and_trains_the_same_weights_as_the_command():
    lay_out_a_users_files()
    cells = [
        "import keras, zoo",
        'zoo.Predictor(zoo.train("table", data="houses.csv", overrides={"fit.epochs": 2})).predict("new_houses.csv")',
        'zoo.train("digits", overrides={"fit.epochs": 1, "fit.shards": 2}, out="here")',
    ]
    NotebookClient(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])).execute()
    assert python("-m", "zoo.train", "here", "--out", "there").returncode == 0
    assert same_weights(zoo.load("here"), zoo.load("there"))


def test_the_reference_is_what_the_schema_gives():
    for (page, name), text in sections().items():
        written = (ROOT / page).read_text()
        assert with_section(written, name, text) == written, "run scripts/write_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere_and_no_table_is_empty(page):
    text = page.read_text()
    assert [link for link in re.findall(r"\]\(([^)#:]+)[)#]", text) if not (page.parent / link).exists()] == []
    assert "-->\n<!-- end -->" not in text
