"""Omniglot: five alphabets to train on, and the 20 standard one-shot runs, on other alphabets, to test on."""

import hashlib
import io
import zipfile
from pathlib import Path

import numpy as np

from zoo.data.arrays.targets import ArrayTargets
from zoo.data.disk import cached, open_rows, write_rows
from zoo.data.examples import TEST, TRAIN, Encoded, Source
from zoo.data.named.downloads import obtain
from zoo.data.request import Request
from zoo.errors import ZooError
from zoo.runs.card import Input

HOME = "https://raw.githubusercontent.com/brendenlake/omniglot/master/python/"
FILES = {
    "images_background_small1.zip": ("", "f38eb80f801274ac2b4dff5b24289016bfaba4a7d5bb50deebf27104ad6cb8a4"),
    "all_runs.zip": ("one-shot-classification/", "437c1eeab0af8484112e1b4cc0f3d541ec727f7c47b9b202da738af9dfd6c325"),
}
CREDIT = "Omniglot: Brenden Lake, Ruslan Salakhutdinov and Joshua Tenenbaum; MIT"


def archive(name: str) -> zipfile.ZipFile:
    folder, checksum = FILES[name]

    def read(path: Path) -> zipfile.ZipFile:
        if hashlib.sha256(content := path.read_bytes()).hexdigest() != checksum:
            raise ZooError("has the wrong checksum: it is truncated, or not the published file.")
        return zipfile.ZipFile(io.BytesIO(content))

    return obtain("omniglot", name, [HOME + folder], read)


def one_shot_runs(runs: zipfile.ZipFile) -> list[list[tuple[str, str]]]:
    """For each run, the names of its 20 queries, each with the name of the example that it matches."""
    keys = sorted(name for name in runs.namelist() if name.endswith("/class_labels.txt") and "__MACOSX" not in name)
    return [[(line.split()[0], line.split()[1]) for line in runs.read(key).decode().splitlines()] for key in keys]


def read_omniglot(request: Request) -> Source:
    from zoo.data.images.cache import MOST_LOADED_BYTES
    from zoo.data.images.reading import read_pixels

    training, runs = archive("images_background_small1.zip"), archive("all_runs.zip")
    names = sorted(name for name in training.namelist() if name.endswith(".png") and "__MACOSX" not in name)
    drawings = [(training, name, "/".join(name.split("/")[1:3]), TRAIN) for name in names]
    if request.settings.hold_out == "classes":
        matches = [match for run in one_shot_runs(runs) for match in run]
        drawings += [(runs, name, example, TEST) for query, example in matches for name in (example, query)]
    side = (request.settings.image_size or (32,))[0]
    usual = Input(kind="image", shape=(side, side, 1), white=255, ink_box=round(side * 0.8), pen=0.07)
    described = request.like.input if request.like else usual

    def decode(folder: Path) -> None:
        write_rows(
            folder / "pixels", (read_pixels(io.BytesIO(home.read(name)), described) for home, name, *_ in drawings)
        )

    key = f"1 {FILES} {len(drawings)} {described.shape} {described.ink_box} {described.pen}"
    fingerprint = hashlib.sha256(key.encode()).hexdigest()
    x = open_rows(cached("images", fingerprint, decode) / "pixels", described.shape, np.uint8, MOST_LOADED_BYTES)
    _, files, labels, parts = zip(*drawings, strict=True)
    return Source(
        name="omniglot",
        targets=request.read_targets(ArrayTargets(np.array(labels), "omniglot")),
        encode=lambda _: Encoded(x, described, 1 / 255),
        fingerprint=fingerprint,
        parts=np.array(parts),
        names=files,
        credit=CREDIT,
    )
