"""Run every built-in recipe with its own model and stages, changing only its length. It needs ZOO_DATA.

python scripts/check_recipes.py [RECIPE...]
"""

import csv
import sys
import tempfile
from pathlib import Path

import loky
import numpy as np

import zoo
from zoo._utils.cache import data_folder
from zoo._utils.libraries import claim_process
from zoo.config.loading import built_in_recipes

STEPS = 3


def photo_listing(folder: Path) -> Path:
    """A few photos with a class, a number and two tags each, and another photo to be compared with."""
    photos = sorted((data_folder() / "signs/train").glob("[01]/*"))[::2]
    classes = [photo.parent.name for photo in photos]
    rows = [
        (photo, name, number * 1.7, name, number % 2)
        for number, (photo, name) in enumerate(zip(photos, classes, strict=True))
    ]
    pairs = np.random.default_rng(0).integers(len(photos), size=(150, 2))
    with (folder / "photos.csv").open("w") as file, (folder / "pairs.csv").open("w") as other:
        csv.writer(file).writerows([("path", "class", "size", "open", "near"), *rows])
        csv.writer(other).writerows(
            [("a", "b", "same"), *((photos[a], photos[b], classes[a] == classes[b]) for a, b in pairs)]
        )
    return folder / "photos.csv"


def uses(folder: Path) -> list[tuple[str, Path | None, str | None]]:
    """Each recipe with its data and target. Those for a user's own data get each kind of target that they take."""
    tables, photos = data_folder() / "tables", photo_listing(folder)
    own = {
        "finetune": [(photos, "class"), (photos, "size"), (photos, "open,near")],
        "finetune_small": [(photos, "class")],
        "images": [(photos, "class"), (photos, "size")],
        "pairs": [(data_folder() / "signs/train", None), (folder / "pairs.csv", None)],
        "table": [(tables / "penguins.csv", "species"), (tables / "mpg.csv", "mpg")],
        "linear_regression": [(tables / "mpg.csv", "mpg")],
        "logistic_regression": [(tables / "titanic.csv", "survived")],
        "softmax_regression": [(tables / "penguins.csv", "species")],
    }
    return [(name, *use) for name in sys.argv[1:] or built_in_recipes() for use in own.get(name, [(None, None)])]


def is_whole(name: str, data: Path | None, target: str | None) -> bool:
    claim_process()
    with tempfile.TemporaryDirectory() as out:
        run = zoo.train(
            name, data=data, target=target, overrides={"fit.steps": STEPS}, out=out, workers=1, verbose=False
        )
        zoo.Predictor(out)
    print(
        f"{name} {target or ''}: {run.card.task}, {run.card.headline}, {run.card.seconds:.0f} s", run.card.missing or ""
    )
    return not run.card.missing


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, loky.ProcessPoolExecutor(2) as pool:
        sys.exit(not all(list(pool.map(is_whole, *zip(*uses(Path(scratch)), strict=True)))))
