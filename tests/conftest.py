import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

import zoo
from zoo import cli
from zoo._utils.libraries import import_library, seeded
from zoo.config.registry import builders
from zoo.surgery.blocks import anatomy_of

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")
import_library("keras")

BUILDERS = [name for name, entry in builders().entries.items() if entry.function.__module__.startswith("zoo.")]
FROM_SCRATCH = [name for name in BUILDERS if builders()[name].traits.keys() <= {"images"}]
ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("ZOO_DATA") or "/nowhere").resolve()


def pytest_collection_finish():
    gc.freeze()  # Or else every collection would visit the million objects that the imports have made.


def need(found, reason):
    """Skip on a machine that lacks something. CI must have everything."""
    if not found:
        (pytest.fail if os.environ.get("ZOO_TEST_EVERYTHING") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data():
    need((DATA / "tables").is_dir(), "needs the public data sets in ZOO_DATA")
    return DATA


@pytest.fixture(scope="session")
def downloads():
    need(os.environ.get("ZOO_TEST_EVERYTHING"), "downloads backbones; set ZOO_TEST_EVERYTHING=1")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("ZOO_DATA", str(DATA))
        yield


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(capsys):
    """Run `zoo ...` in this process, and return its status, standard output and standard error."""

    def run(*arguments):
        capsys.readouterr()
        status = cli.run([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        timeout=300,
    )


def trained(recipe="digits", data=None, callbacks=(), seed=0, **overrides):
    """A trainer that has run, with no run folder. In keys, `__` stands for a dot."""
    trainer = untrained(recipe, data, callbacks, seed, **overrides)
    trainer.run()
    return trainer


def untrained(recipe="digits", data=None, callbacks=(), seed=0, **overrides):
    from zoo.training.trainer import Trainer

    chosen, dataset = recipe_and_data(recipe, data, seed, **overrides)
    return Trainer(chosen, dataset, callbacks)


def recipe_and_data(recipe, data=None, seed=0, **overrides):
    from zoo.training.reading import dataset_for, source_for
    from zoo.training.requesting import requested_recipe

    chosen = requested_recipe(recipe, data, None, {key.replace("__", "."): v for key, v in overrides.items()}, seed)
    return chosen, dataset_for(chosen, source_for(chosen, None if isinstance(data, str | Path) else data))


def dataset(recipe, data=None, seed=0, **overrides):
    return recipe_and_data(recipe, data, seed, **overrides)[1]


def same_weights(first, second):
    return all(np.array_equal(a, b) for a, b in zip(first.get_weights(), second.get_weights(), strict=True))


@pytest.fixture(scope="session")
def digits():
    from sklearn.datasets import load_digits

    found = load_digits()
    return found.images.astype("uint8"), found.target


@pytest.fixture(scope="session")
def digits_run(tmp_path_factory, own_cache):
    return zoo.train("digits", out=tmp_path_factory.mktemp("runs") / "digits", verbose=False)


def paint(folder, counts, size=(24, 24), seed=0):
    """Class folders of noisy pictures. Each class is bright in a colour channel of its own."""
    rng = np.random.default_rng(seed)
    for index, (name, count) in enumerate(counts.items()):
        (Path(folder) / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            pixels = rng.integers(0, 90, (*size, 3))
            pixels[..., index % 3] += 150
            Image.fromarray(pixels.astype("uint8")).save(Path(folder) / name / f"{number}.png")
    return Path(folder)


@pytest.fixture(scope="session")
def photo_run(tmp_path_factory, own_cache):
    """A model of colours, whose class names are a formula and markup."""
    home = tmp_path_factory.mktemp("photos")
    folder = paint(home / "photos", {"=1+1": 12, "<b>green": 12, "青": 12})
    overrides = {"fit.steps": 40, "model.filters": [8], "fit.precision": "float32", "fit.learning_rate": 0.03}
    return zoo.train("images", data=folder, overrides=overrides, out=home / "run", verbose=False), folder


def weights_by_block(model):
    anatomy = anatomy_of(model)
    return {
        name: [w.numpy() for step in steps for w in step.weights]
        for name, steps in (anatomy.blocks | {"head": anatomy.head}).items()
    }


def changed_by(action, model):
    before = weights_by_block(model)
    action()
    after = weights_by_block(model)
    return [name for name in before if not all(map(np.array_equal, before[name], after[name], strict=True))]


def scenes(count, seed=0):
    """Pictures with shapes both large and small, as photos have."""
    rng = np.random.default_rng(seed)

    def blotches(side):
        return Image.fromarray(rng.integers(0, 200, (side, side, 3), "uint8")).resize(
            (128, 96), Image.Resampling.BICUBIC
        )

    return [Image.blend(blotches(5), blotches(16), 0.4) for _ in range(count)]


def write_table(name, columns, separator=","):
    rows = [columns, *zip(*columns.values(), strict=True)]
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))
    return name


def built(name):
    """Any builder's model for small colour pictures, with no download."""
    traits = builders()[name].traits
    options = (
        {"weights": "random"}
        if traits.get("backbone")
        else {"source": "mnist_fast"}
        if "source" in traits.get("paths", ())
        else {}
    )
    with seeded(0):
        model = zoo.build(name, (32, 32, 3), 3, **options)
    for layer in model.layers if traits.get("backbone") else ():
        # With random weights, batch statistics of a few values would magnify each rounding error.
        layer.trainable = not type(layer).__name__.startswith("BatchNorm")
    return model
