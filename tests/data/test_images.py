import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from conftest import dataset, paint, same_weights, trained
from PIL import Image

import zoo
from zoo.data import disk
from zoo.data.images import cache
from zoo.data.images.finding import image_files
from zoo.data.images.reading import open_for, read_pixels
from zoo.runs.card import Input

COLOUR, GREY = (Input(kind="image", shape=(16, 16, channels), white=255) for channels in (3, 1))
RAMP = np.add.outer(np.arange(0, 160, 5), np.arange(0, 64, 2)).astype("uint8")
PICTURE = Image.fromarray(np.dstack([RAMP, RAMP.T, RAMP[::-1]]))


def saved(picture, name, **options):
    """Pillow is not taught HEIC, since the zoo must read it without that."""
    if name.lower().endswith(".heic"):
        pillow_heif.from_pillow(picture).save(name, **options)
    else:
        picture.save(name, **options)


def close(path, picture=PICTURE, described=COLOUR, within=4):
    return np.abs(read_pixels(path, described).astype(int) - read_pixels(picture, described)).mean() < within


@pytest.mark.parametrize(
    "name",
    ["a.JPG", "a.png", "写真.webp", "a.Bmp", "a.gif", "a.tiff", "a.HEIC", "a.avif", "a.mpo", "a.ppm", "a.tga", "a.jp2"],
)
def test_every_format_gives_the_same_pixels(name):
    saved(PICTURE, name)
    assert [Path(path).name for path in image_files(Path())] == [name] and close(name)


@pytest.mark.parametrize("mode", ["P", "CMYK", "RGBA"])
def test_every_colour_mode_gives_the_same_pixels(mode):
    PICTURE.convert(mode, palette=Image.Palette.ADAPTIVE).save("a.tiff")
    assert close("a.tiff")


@pytest.mark.parametrize("name", ["a.png", "a.tiff"])
def test_sixteen_bits_are_scaled_and_not_clipped(name):
    Image.fromarray(RAMP.astype("uint16") * 257).save(name)
    assert close(name, Image.fromarray(RAMP), GREY, within=0.1)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tiff", "a.heic"])
def test_exif_rotation_is_applied(name):
    exif = Image.Exif()
    exif[0x0112] = 6
    saved(PICTURE.rotate(90), name, exif=exif.tobytes())
    assert close(name)


@pytest.mark.parametrize("ink", [0, 255])
def test_ink_on_a_transparent_background_stays_visible(ink):
    pixels = np.full((16, 16, 4), ink, "uint8")
    pixels[..., 3] = np.eye(16) * 255
    assert np.array_equal(read_pixels(Image.fromarray(pixels), GREY)[..., 0], np.where(np.eye(16), ink, 255 - ink))


def test_a_phones_200_megapixels_pass_and_more_are_refused():
    Image.new("L", (16384, 12288), 77).save("phone.jpg")
    assert read_pixels("phone.jpg", GREY).mean() == 77
    Image.new("1", (20000, 20000)).save("huge.png")
    with pytest.raises(zoo.ZooError, match="260,000,000 pixels"):
        read_pixels("huge.png", GREY)


def test_system_files_and_hidden_folders_are_passed_over():
    for name in ("a/1.png", "a/._1.png", "a/.DS_Store", "a/Thumbs.db", ".cache/2.png", "__MACOSX/a/1.png"):
        Path("top", name).parent.mkdir(parents=True, exist_ok=True)
        Path("top", name).touch()
    Path("top/a/loop").symlink_to(Path("top").resolve())
    assert list(image_files(Path("top"))) == [os.path.join("top", "a", "1.png")]  # noqa: PTH118


def test_classes_are_matched_by_name_across_splits_and_the_rest_is_accounted_for():
    paint("p/Train", {"1": 4, "2": 4, "10": 4, "cat": 4, "lone": 1, "empty": 0})
    paint("p/valid", {"1": 1}, seed=1)
    paint("p/test", {"10": 2, "CAT": 2, "new": 3}, (30, 50), seed=2)
    Path("p/Train/2/broken.jpg").write_text("no picture")
    found = dataset("images", "p")
    assert found.outcome.classes == ["1", "2", "10", "cat", "lone"] and found.test.y.tolist() == [2, 2, 3, 3]
    notes = " ".join(found.notes)
    assert all(words in notes for words in ("empty has no images", "class new", "class lone", "broken.jpg"))
    assert len(found.validation) == 1 and len(found.left_out) == 1


def test_a_class_may_be_named_train():
    assert dataset("images", paint("p", {"car": 5, "train": 5})).outcome.classes == ["car", "train"]


def test_a_csv_file_of_paths_gives_the_same_as_the_folder():
    paths = list(image_files(paint("p", {"a": 6, "b": 6})))
    Path("list.csv").write_text("Label;File\n" + "".join(f"{Path(path).parent.name};{path}\n" for path in paths))
    assert dataset("images", "list.csv").facts.fingerprint == dataset("images", "p").facts.fingerprint


@pytest.mark.parametrize("seed", range(3))
def test_copies_of_a_file_stay_on_one_side(seed):
    for path in list(image_files(paint("p", {"a": 10, "b": 10}))):
        shutil.copy(path, path.replace(".png", " copy.png"))
    found = dataset("images", "p", seed)
    train, validation, test = ({x.tobytes() for x in each.x} for each in (found.train, found.validation, found.test))
    assert test and validation and not train & (test | validation) and not test & validation


def test_the_whole_picture_is_kept():
    paint("p", {"a": 3, "b": 3}, (100, 400))
    pixels = np.zeros((100, 400, 3), "uint8")
    pixels[:, -8:] = 255
    described = dataset("images", "p").input
    assert described.shape == (32, 128, 3) and read_pixels(Image.fromarray(pixels), described)[:, -1].min() > 200


def test_each_image_is_decoded_once_and_a_changed_one_again(monkeypatch):
    decoded = []
    monkeypatch.setattr(cache, "open_for", lambda path, *rest: decoded.append(path) or open_for(path, *rest))
    first = dataset("images", paint("p", {"a": 5, "b": 5})).facts
    assert dataset("images", "p").facts == first and len(decoded) == 10
    Image.new("RGB", (24, 24), "red").save("p/a/0.png")
    assert dataset("images", "p").facts.fingerprint != first.fingerprint and len(decoded) == 11


def test_a_damaged_cache_is_made_again(monkeypatch):
    monkeypatch.setenv("ZOO_CACHE", "cache")
    before = dataset("images", paint("p", {"a": 5, "b": 5})).train.x
    pixels = next(Path("cache").rglob("pixels"))
    pixels.write_bytes(bytes(pixels.stat().st_size))
    assert np.array_equal(dataset("images", "p").train.x, before)


def test_a_set_on_disk_trains_as_one_in_memory(monkeypatch):
    settings = {"fit__epochs": 2, "model__filters": [4], "fit__batch_size": 8}
    in_memory = trained("images", paint("p", {"a": 10, "b": 10}, (60, 60)), **settings)
    monkeypatch.setattr(cache, "MOST_LOADED_BYTES", 0)
    on_disk = trained("images", "p", **settings)
    assert isinstance(on_disk.dataset.train.source, disk.DiskArray) and same_weights(in_memory.model, on_disk.model)


def test_evaluate_takes_a_new_folder_with_fewer_classes(photo_run):
    paint("new", {"=1+1": 3, "<b>green": 3}, (40, 30), seed=7)
    assert zoo.evaluate(photo_run[0].path, "new")["accuracy"] == 1


def test_markup_in_a_name_stays_text_in_the_report(photo_run):
    page = (photo_run[0].path / "report.html").read_text()
    assert "&lt;b&gt;green" in page and "<b>" not in page


@pytest.mark.parametrize(
    "deepen",
    [
        lambda x: x.astype("uint16") * 16,
        lambda x: x.astype("uint16") + 29_200,
        lambda x: x.astype("int32") * 1000 - 90_000,
        lambda x: (x / 255).astype("float32"),
    ],
)
def test_deep_images_take_their_range_from_the_training_set(deepen):
    pictures = [np.roll(RAMP, 3 * n, 0) // 2 + 14 * n for n in range(10)]
    for number, pixels in enumerate(pictures):
        (folder := Path("p", "ab"[number % 2])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(deepen(pixels)).save(folder / f"{number}.tif")
    found = dataset("images", "p")
    x = np.stack([read_pixels(f"p/{'ab'[n % 2]}/{n}.tif", found.input) for n in range(10)])
    assert np.corrcoef(x.ravel(), np.ravel(pictures))[0, 1] > 0.999 and np.ptp(x) > 200


@pytest.mark.parametrize("odd", [np.nan, 1.02, np.inf])
def test_one_odd_value_in_a_float_image_changes_only_itself(odd):
    values = (RAMP / 255).astype("float32")
    values[3, 3] = odd
    Image.fromarray(values).save("a.tif")
    assert close("a.tif", Image.fromarray(RAMP), GREY, within=1)


def test_links_that_lead_back_and_other_files_are_counted_and_change_no_class():
    paint("p", {"0": 5, "1": 5})
    Path("p/0/up").symlink_to("..")
    Path("p/0/loop.png").symlink_to("loop.png")
    Path("p/1/notes.txt").write_text("no picture")
    found = dataset("images", "p", data__test=0, data__validation=0)
    assert np.bincount(found.train.y).tolist() == [5, 5]
    assert sorted(Path(name).name for name, _ in found.left_out) == ["loop.png", "notes.txt", "up"]


def test_heic_without_its_extra_says_how_to_get_it(monkeypatch):
    saved(PICTURE, "a.heic")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(zoo.ZooError, match=r"pip install .*heic"):
        read_pixels("a.heic", GREY)
