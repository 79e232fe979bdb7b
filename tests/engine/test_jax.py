from importlib import util

from conftest import ROOT, need, python


def test_jax_trains_and_its_runs_are_whole():
    need(util.find_spec("jax"), 'needs JAX: pip install ".[jax]"')
    program = """
import keras, zoo
from zoo.config.loading import load_recipe
from zoo.training.reading import dataset_for, source_for
from zoo.training.trainer import Trainer

run = zoo.train("digits", overrides={"fit.epochs": 3, "model.dropout": 0.1}, out="run")
print(keras.backend.backend(), run.metrics["test"]["accuracy"] > 0.9, run.card.missing)
for overrides in (
    {"model.builder": "mlp", "fit.augment": False, "fit.steps": 1500, "fit.prune": True, "model.l2": 1e-4},
    {"model": {"builder": "transfer", "source": "run"}, "stages": [{"freeze": 2}, {"backbone_rate": 0.1}]},
    {"model": {"builder": "two_tower", "tower": "small_cnn"}, "fit.augment": False},
    {"model.filters": [4], "fit.shards": 2},
):
    recipe = load_recipe("digits", {"fit.epochs": 3} | overrides)
    trainer = Trainer(recipe, dataset_for(recipe, source_for(recipe)))
    trainer.run()
    print(trainer.record.history[-1]["loss"] < trainer.record.history[0]["loss"])
"""
    done = python("-c", program, KERAS_BACKEND="jax")
    assert done.stdout == "jax True {}\nTrue\nTrue\nTrue\nTrue\n", done.stderr


def test_jax_fits_a_users_model_as_its_own_fit_does():
    need(util.find_spec("jax"), 'needs JAX: pip install ".[jax]"')
    chosen = "(plain and subclassed) or (quick and outputs) or (frozen and options0)"
    done = python("-m", "pytest", "-q", ROOT / "tests/fitting", "-k", chosen, KERAS_BACKEND="jax")
    assert done.returncode == 0, done.stdout[-3000:]
