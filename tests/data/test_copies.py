"""With coin-toss labels, any score above one half is a leak. These look at the splits themselves."""

from pathlib import Path

import numpy as np
import pytest
from conftest import dataset, scenes
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps

from zoo.data.identities import joined, picture_groups
from zoo.data.images.copies import thumbnail

EDITS = {
    "saved again": lambda image: image,
    "halved": lambda image: image.resize((64, 48)),
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
    "mirrored": ImageOps.mirror,
    "cropped": lambda image: image.crop((3, 2, 126, 93)),
}


def assert_apart(found, original_of):
    train, validation, test = (
        {original_of(row) for row in each.rows.ravel()} for each in (found.train, found.validation, found.test)
    )
    assert validation and test and not train & (validation | test) and not validation & test


@pytest.mark.parametrize("form", ["arrays", "table"])
@pytest.mark.parametrize("repeats", [3, np.arange(200) % 3 + 1])
def test_repeated_rows_stay_on_one_side(form, repeats):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(200, 6)).round(2), rng.integers(0, 2, 200)
    originals = rng.permutation(np.repeat(np.arange(200), repeats))
    lines = [f"{n},{','.join(map(str, x[row]))},{y[row]}" for n, row in enumerate(originals)]
    Path("data.csv").write_text("\n".join(["id,a,b,c,d,e,f,y", *lines]))
    found = dataset("table", "data.csv" if form == "table" else (x[originals], y[originals]))
    assert_apart(found, originals.__getitem__)


def test_rows_that_are_equal_by_chance_are_no_copies():
    x = np.random.default_rng(0).integers(0, 3, (2000, 3))
    found = dataset("table", (x, x.sum(axis=1) % 2))
    assert len(found.test) == 400 and {tuple(row) for row in found.test.x} == {tuple(row) for row in found.train.x}


def test_edited_photos_stay_on_the_side_of_their_original():
    for number, image in enumerate(scenes(40)):
        (folder := Path("p", "ab"[number % 2])).mkdir(parents=True, exist_ok=True)
        for name, edit in EDITS.items():
            edit(image).save(folder / f"{number} {name}.jpg", quality=70)
    found = dataset("images", "p")
    assert_apart(found, lambda row: found.names[row].split()[0])


def test_photos_of_one_scene_with_another_thing_in_it_are_no_copies():
    scene, *things = scenes(41)
    photos = [scene.copy() for _ in things]
    for photo, thing in zip(photos, things, strict=True):
        photo.paste(thing.resize((30, 30)), (50, 30))
    assert len(set(picture_groups(np.stack(list(map(thumbnail, photos)))))) == 40


def test_a_file_of_pairs_has_each_image_on_one_side():
    for number, image in enumerate(scenes(60)):
        image.save(f"{number}.png")
    pairs = np.random.default_rng(0).integers(0, 60, (900, 2))
    Path("pairs.csv").write_text("a,b,same\n" + "".join(f"{a}.png,{b}.png,{(a + b) % 2}\n" for a, b in pairs))
    assert_apart(dataset("pairs", "pairs.csv"), int)


def test_a_test_folders_copy_of_a_training_photo_is_not_scored():
    for number, image in enumerate(scenes(24)):
        for part in ("train", "test")[number >= 20 : 1 + (number >= 18)]:
            (folder := Path("p", part, "ab"[number % 2])).mkdir(parents=True, exist_ok=True)
            image.save(folder / f"{number}.{'png' if part == 'train' else 'jpg'}")
    assert len(dataset("images", "p", data__validation=0).test) == 4


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=20))
def test_joined_groups_part_no_group_and_join_no_others(rows):
    first, second = np.array(rows).T
    linked = (first[:, None] == first) | (second[:, None] == second)
    groups = joined(first, second)
    assert np.array_equal(groups[:, None] == groups, np.linalg.matrix_power(linked, len(rows)))


def test_one_shape_in_many_places_is_no_copy():
    rng = np.random.default_rng(0)
    pictures = rng.normal(30, 6, (80, 24, 24))
    for number, (row, column) in enumerate(rng.integers(8, 15, (80, 2))):
        pictures[number, row - 1 : row + 2, column - 6 : column + 7] += 180
        pictures[number, row - 6 : row + 7, column - 1 : column + 2] = 210 * (number % 2)
    thumbnails = np.stack([thumbnail(Image.fromarray(each.clip(0, 255).astype("uint8"))) for each in pictures])
    assert len(set(picture_groups(thumbnails))) > 70
