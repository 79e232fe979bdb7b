"""Folders and lists of images as people have them."""

from pathlib import Path, PurePath

import pytest
from conftest import dataset, paint, scenes

import zoo
from zoo.data.images.naming import name_classes


@pytest.mark.parametrize(
    ("paths", "classes"),
    [
        ("Fruit/Apple/Gala/1 Fruit/Apple/Fuji/1 Fruit/Kiwi/1 Milk/1", "Gala Fuji Kiwi Milk"),
        ("Apple/Red/1 Apple/Green/1 Pepper/Red/1", "Apple/Red Green Pepper/Red"),
        ("cat/batch1/1 cat/batch_2/1 dog/2024-03-01/1 dog/cam_a/1 dog/100CANON/1", "cat cat dog dog dog"),
        ("2024-01-05/cat/1 2024-01-05/dog/1 day2/cat/1", "cat dog cat"),
        ("images/cat/1 images/dog/1", "cat dog"),
        ("day1/1 day2/1", "day1 day2"),
        ("pitted_surface_12 pitted_surface_3 cat.7 cat(2)", "pitted_surface pitted_surface cat cat"),
    ],
)
def test_the_classes_are_found_in_the_paths(paths, classes):
    assert name_classes([PurePath(f"{path}.jpg") for path in paths.split()])[0] == classes.split()


def test_a_cameras_names_are_no_classes():
    assert not any(name_classes([PurePath(f"{name}_{n}.jpg") for name in ("IMG", "DSC") for n in range(3)])[0])


@pytest.mark.parametrize("paths", ["a/ok/1 a/bad/1 b/ok/1 b/bad/1", "cat/1/1 cat/2/1 dog/3/1", "cat/1 cat/old/1 dog/1"])
def test_what_is_unclear_says_how_to_choose(paths):
    files = [PurePath(f"{path}.jpg") for path in paths.split()]
    with pytest.raises(zoo.ZooError, match=r"data\.classes_from=top"):
        name_classes(files)
    assert name_classes(files, "top")[0] == [file.parts[0] for file in files]
    assert name_classes(files, "innermost")[0] == [file.parent.name for file in files]


def test_nested_folders_train_evaluate_and_make_a_gallery(command):
    paint("p", {"Fruit/Apple/Gala": 6, "Fruit/Kiwi": 6, "Milk": 6})
    said = command("train", "images", "--data", "p", "--set=fit.steps=40", "--set=model.filters=[8]", "--out", "run")[2]
    assert "Classes: 3, named after the innermost folders (Gala, Kiwi, Milk)." in said
    assert zoo.evaluate("run", paint("new", {"Gala/old": 1, "Gala": 1, "Kiwi": 1}, seed=1))["accuracy"] > 0
    assert set(zoo.Gallery(zoo.Predictor("run"), "p").names) == {"Gala", "Kiwi", "Milk"}


@pytest.mark.parametrize("line", ["my photos/{n}.png {label}", "{n}.png {label}", "{n},{label}"])
def test_a_list_with_no_header_trains_and_is_predicted(line, photo_run):
    Path("my photos").mkdir()
    for number, picture in enumerate(scenes(12)):
        picture.save(f"my photos/{number + 100}.png")
    Path("list.txt").write_text("\n".join(line.format(n=n + 100, label=["red fox", "cat"][n % 2]) for n in range(12)))
    found = dataset("images", "list.txt")
    assert found.outcome.classes == ["cat", "red fox"] and sum(found.facts.examples.values()) == 12
    assert len(zoo.Predictor(photo_run[0].path).predict("list.txt")) == 12


def test_of_several_possible_targets_one_must_be_named():
    paint("p", {"a": 4, "b": 4})
    Path("list.txt").write_text("".join(f"p/{name}/{n}.png {k} {n}\n" for k, name in enumerate("ab") for n in range(4)))
    with pytest.raises(zoo.ZooError, match="several possible targets: 2, 3"):
        dataset("images", "list.txt")
    assert dataset("images", "list.txt", data__target=2).outcome.classes == ["0", "1"]
