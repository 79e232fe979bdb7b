"""The zoo deletes or replaces only what it made."""

import os
from pathlib import Path

import pytest
from conftest import ROOT, dataset, paint

import zoo
from zoo._utils.files import atomic


def test_cleaning_the_cache_takes_old_entries_and_none_of_the_users(monkeypatch, command):
    monkeypatch.setenv("ZOO_CACHE", "mine")
    dataset("images", paint("p", {"a": 3, "b": 3}))
    (entry,) = Path("mine/.zoo/images").iterdir()
    theirs = [Path("mine", folder, "cats/1.txt") for folder in ("images", "scratch", ".zoo/images", ".zoo/scratch")]
    for path in theirs:
        path.parent.mkdir(parents=True)
        path.write_text("mine")
    for path in Path("mine").rglob("*"):
        os.utime(path, (0, 0))
    dataset("images", paint("q", {"a": 4, "b": 4}))
    assert command("predict", ROOT / "tests/format_1", ROOT / "tests/format_1/data.csv")[0] == 0
    assert all(path.exists() for path in theirs) and not entry.exists()


def test_a_file_that_appears_meanwhile_is_not_replaced():
    with pytest.raises(zoo.ZooError, match="exists already"), atomic(Path("out.csv"), new=True) as scratch:
        scratch.write_text("ours")
        Path("out.csv").write_text("theirs")
    assert [path.read_text() for path in Path().iterdir()] == ["theirs"]


def test_two_outputs_cannot_share_a_name(command):
    status, _, said = command("predict", "mnist_fast", paint("p", {"a": 1}), "--output", "x", "--sheet", "./x")
    assert status == 2 and "a name of its own" in said and not Path("x").exists()


def test_a_folder_of_the_users_is_not_resumed_or_emptied(command):
    Path("mine").mkdir()
    Path("mine/recipe.toml").write_text('extends = "table"')
    assert command("train", "table", "--data", "typo.csv", "--out", "mine", "--resume")[0] == 2
    assert [path.name for path in Path("mine").iterdir()] == ["recipe.toml"]
