import tomllib
from pathlib import Path
from typing import get_args

import keras
import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from zoo import ZooError
from zoo.config.fit import OptimizerName
from zoo.config.loading import built_in_recipes, load_recipe
from zoo.config.merging import flatten, merge, parse_assignment
from zoo.config.showing import shown


@pytest.mark.parametrize("name", built_in_recipes())
def test_a_resolved_recipe_reads_back_the_same(name):
    recipe = load_recipe(name)
    Path("copy.toml").write_text(recipe.toml())
    assert recipe.description
    assert load_recipe("copy.toml").table() == recipe.table()


def test_a_recipe_extends_another_and_overrides_come_last():
    Path("base.toml").write_text('extends = "mnist_mlp"\n[model]\nhidden = [5]\n[fit]\nepochs = 2\n')
    Path("mine.toml").write_text('\ufeffextends = "base.toml"\r\n[fit]\r\nepochs = 3\r\nbatch_size = 7\r\n')
    recipe = load_recipe("mine.toml", {"fit.batch_size": 9})
    assert (recipe.name, recipe.model["hidden"], recipe.fit.epochs, recipe.fit.batch_size) == ("mine", (5,), 3, 9)
    assert recipe.fit.optimizer.name == "nesterov"


def test_a_new_optimizer_or_builder_drops_the_old_ones_arguments_in_any_order():
    recipe = load_recipe("mnist_fast", {"fit.optimizer.momentum": 0.5, "fit.optimizer": "sgd", "model.builder": "mlp"})
    assert recipe.fit.optimizer.arguments == {"momentum": 0.5}
    assert "filters" not in recipe.model


def test_setting_epochs_replaces_a_length_in_steps():
    assert load_recipe("mnist_cnn", {"fit.epochs": 1}).fit.steps is None


def test_fit_keys_reach_every_stage_and_stage_keys_only_one():
    recipe = load_recipe("finetune", {"fit.batch_size": 5, "stages.2.epochs": 9})
    assert [(stage.batch_size, stage.epochs) for stage in recipe.fits] == [(5, "auto"), (5, 9), (5, "auto")]


def test_other_data_drops_what_described_the_recipes_own():
    data = load_recipe("mnist_low", {"data.source": "digits"}).data
    assert (data.classes, data.validation, data.validation_from) == ((), 0.1, "random")


def test_an_ensemble_takes_its_members_recipe_under_its_own_settings():
    recipe = load_recipe("mnist_ensemble", {"model.recipe": "mnist_mlp", "fit.epochs": 1})
    assert (recipe.model["member"]["builder"], recipe.fit.epochs, recipe.fit.batch_size) == ("mlp", 1, 32)


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"fit.epoch": 3}, 'unknown key "fit.epoch". Did you mean "fit.epochs"?'),
        ({"epochs": 3}, 'Did you mean "fit.epochs"?'),
        ({"model.hiden": 3}, 'Did you mean "model.hidden"?'),
        ({"model.builder": "mpl"}, 'Did you mean "mlp"?'),
        ({"model.activation": "rellu"}, 'Did you mean "relu"?'),
        ({"fit.optimizer": "adamm"}, 'Did you mean "adam"?'),
        ({"fit.metrics": ["acuracy"]}, 'Did you mean "accuracy"?'),
        ({"fit.augment.rotation": 3}, 'Did you mean "fit.augment.rotate"?'),
        ({"fit.epochs": 0}, '"fit.epochs" is 0'),
        ({"model.dropout": 1.5}, "less than 1"),
        ({"fit.learning_rate": float("nan")}, "finite"),
        ({"fit.schedule": "plateau", "fit.schedule.warmup": 1}, "cannot have a warm-up"),
        ({"fit.schedule": "cosine", "fit.schedule.patience": 5}, "belongs to the plateau schedule"),
        ({"fit.early_stopping.monitor": "val_acuracy"}, 'Did you mean "val_accuracy"?'),
        ({"stages.1.epochs": 1}, "has 0 [[stages]]"),
        ({"fit.callbacks": ["nobody"]}, "--plugin"),
    ],
)
def test_a_mistake_is_named_with_the_way_on(overrides, words):
    with pytest.raises(ZooError) as error:
        load_recipe("mnist_mlp", overrides)
    assert words in str(error.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [('extends = "mine.toml"', "extends itself"), ("[model", "not valid TOML"), ("format_version = 99", "newer zoo")],
)
def test_a_broken_file_is_named(text, words):
    Path("mine.toml").write_text(text)
    with pytest.raises(ZooError, match=words):
        load_recipe("mine.toml")


def test_every_keras_optimizer_has_a_name():
    wrappers = {"Optimizer", "LossScaleOptimizer", "MultiOptimizer", "OptimizerMap"}
    theirs = {name.lower() for name in vars(keras.optimizers) if name[0].isupper() and name not in wrappers}
    assert theirs <= {name.replace("_", "") for name in get_args(OptimizerName)}


scalars = st.booleans() | st.integers(-(2**62), 2**62) | st.floats(allow_nan=False) | st.text()
tables = st.recursive(scalars, lambda inner: st.dictionaries(st.sampled_from("abc"), inner, min_size=1))


@given(scalars)
def test_set_reads_values_as_toml_does(value):
    text = tomli_w.dumps({"key": value})
    assert parse_assignment(text) == ("key", tomllib.loads(text)["key"])


@pytest.mark.parametrize(
    ("text", "value"),
    [("a=adam", "adam"), ("a=1e-3", 0.001), ("a=[x, y]", ["x", "y"]), ("a=True", True), ("a=b=c", "b=c")],
)
def test_set_needs_no_quotes(text, value):
    assert parse_assignment(text) == ("a", value)


@given(tables, tables)
def test_merging_keeps_every_value_of_the_upper_table(lower, upper):
    assert flatten({"t": upper}).items() <= flatten(merge({"t": lower}, {"t": upper})).items()


def test_false_is_kept_where_it_says_something():
    data = load_recipe("digits", dict(map(parse_assignment, ["data.handwriting=false", "data.positive=false"]))).data
    assert (data.handwriting, data.positive) == (False, "false")


def test_a_first_format_recipes_conditions_become_plans():
    Path("old.toml").write_text("""
format_version = 1
model = { builder = "transfer", centre = false }
stages = [{ only_if = "frozen_is_enough" }, { only_if = "unfreezing_helps" }, { epochs = 2 }]
""")
    assert load_recipe("old.toml").plans == {"frozen_is_enough": (1, 3), "unfreezing_helps": (2, 3)}


@pytest.mark.parametrize("name", built_in_recipes())
def test_a_shown_recipe_reads_back_the_same_without_the_keys_that_do_nothing(name):
    recipe = load_recipe(name)
    Path("shown.toml").write_text(text := shown(recipe.table()))
    assert load_recipe("shown.toml").table() == recipe.table()
    assert not any(f"{key} =" in text for key in ("hue", "floor", "tensorboard", "header"))


def test_a_recipes_folders_are_found_beside_it():
    for name in ("photos", "more"):
        Path("project", name).mkdir(parents=True)
    Path("project/mine.toml").write_text(
        'extends = "finetune_small"\ndata = { source = "./photos", unlabelled = "./more" }'
    )
    data = load_recipe("project/mine.toml").data
    assert [data.source, data.unlabelled] == [str(Path("project", name).resolve()) for name in ("photos", "more")]
