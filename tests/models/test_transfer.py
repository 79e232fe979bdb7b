from pathlib import Path

import keras
import numpy as np
import pytest
from conftest import changed_by, paint, trained, untrained

import zoo
from zoo.config.loading import load_recipe
from zoo.models.choosing import BEST_FROZEN
from zoo.surgery.blocks import anatomy_of

layers = keras.layers


def from_run(run, **settings):
    return {"model": {"builder": "transfer", "source": str(run.path), "dropout": 0.3}, "fit__epochs": 2} | settings


def test_frozen_layers_keep_their_weights_and_head_dropout_stays_on(digits_run):
    trainer = untrained(**from_run(digits_run, stages=[{"freeze": "body"}, {"freeze": "block2"}]))
    assert changed_by(trainer.run, trainer.model) == ["block3", "head"]
    x = trainer.dataset.train.x[:4]
    assert not np.allclose(trainer.model(x, training=True), trainer.model(x, training=True))


def test_cached_features_give_the_same_weights(digits_run):
    settings = from_run(digits_run, fit__freeze=2, fit__augment=False, fit__optimizer="sgd")
    assert untrained(**settings).stage(0).engine(0.1).learner.batches.examples.source.shape[1:] == (4 * 4 * 64,)
    cached, plain = trained(**settings), trained(**settings, fit__cache_features=False)
    for a, b in zip(cached.model.get_weights(), plain.model.get_weights(), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)


def test_the_backbone_has_its_share_of_the_rate(digits_run):
    def first_step(share):
        trainer = untrained(
            **from_run(digits_run, fit__optimizer="sgd", fit__backbone_rate=share) | {"fit__steps": 1, "fit__epochs": 1}
        )
        before = trainer.model.get_weights()
        trainer.run()
        return [np.abs(a - b).sum() for a, b in zip(before, trainer.model.get_weights(), strict=True)]

    whole, tenth = first_step(1), first_step(0.1)
    assert (tenth[0] / whole[0], tenth[-1] / whole[-1]) == pytest.approx((0.1, 1), rel=0.02)


def test_inputs_of_another_size_channels_and_range_are_adapted(digits_run, digits):
    x = digits[0][:50, ..., None]
    large = np.repeat(np.kron(x, np.ones((1, 2, 2, 1))) * 255 / 16, 3, axis=3)
    model = zoo.build("transfer", (16, 16, 3), 10, source=str(digits_run.path), head="keep")
    np.testing.assert_allclose(model(large), digits_run.model(x), atol=1e-4)


@pytest.mark.parametrize("name", ["mine.keras", "mine.h5"])
def test_a_users_own_nested_model_is_a_source(name, command):
    inner = keras.Sequential(
        [keras.Input((8, 8, 1)), layers.Conv2D(4, 3), layers.BatchNormalization(), layers.Conv2D(5, 3)]
    )
    inputs = keras.Input((8, 8, 1))
    x = layers.Dense(9, activation="relu")(layers.Flatten()(inner(inputs, training=False)))
    keras.Model(inputs, layers.Dense(2, activation="softmax")(layers.Dropout(0.1)(x))).save(name)
    model = trained(model={"builder": "transfer", "source": name, "blocks": 2}, fit__epochs=1, fit__freeze=1).model
    assert list(anatomy_of(model).blocks) == ["block1", "block2"] and model.get_layer("logits").kernel.shape == (80, 10)
    assert np.array_equal(model.get_weights()[0], inner.get_weights()[0])
    assert "block3" in command("show", name)[1]


@pytest.mark.parametrize("application", ["mobilenet_v2", "resnet50", "densenet"])
def test_an_applications_preprocessing_is_built_in(application):
    from zoo.models.adapting import application_recolouring

    x = np.random.default_rng(0).random((1, 2, 2, 3), "float32")
    matrix, offset = application_recolouring(
        {"mobilenet_v2": "mobilenetv2_1.00_96", "densenet": "densenet121"}.get(application, application)
    )
    np.testing.assert_allclose(
        x @ matrix + offset, getattr(keras.applications, application).preprocess_input(x * 255), atol=1e-4
    )


def test_a_format_that_a_foreign_model_cannot_survive_is_left_out_with_the_reason(command):
    keras.applications.MobileNetV3Small((32, 32, 3), weights=None, include_top=False).save("base.keras")
    sets = ["model.builder=transfer", "model.source=base.keras", "model.blocks=4", "fit.steps=2", "fit.freeze=body"]
    status, out, _ = command(
        "train", "images", "--data", paint("p", {"a": 5, "b": 5}), *(f"--set={each}" for each in sets)
    )
    assert status == 0 and "Not saved: model.h5: the .h5 format holds only layers" in out
    assert not Path("runs/images/model.h5").exists()
    assert zoo.Predictor("runs/images").predict("p/a/0.png").shape == (1, 2)


def test_missing_weights_say_how_to_point_at_a_copy(monkeypatch):
    import huggingface_hub

    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", "nowhere")
    with pytest.raises(zoo.ZooError, match=r"timm/resnet18\.a1_in1k.*model\.weights=PATH"):
        zoo.build("resnet18", (32, 32, 3), 2)


def test_a_chosen_pooling_keeps_a_transformers_blocks():
    model = zoo.build("transfer", (32, 32, 3), 2, source="dinov2_small", weights="random", blocks=2, pooling="average")
    assert list(anatomy_of(model).blocks) == ["block1", "block2"]


def test_finetune_takes_a_frozen_transformer_for_everyday_things_and_the_run_is_whole(downloads, data):
    run = zoo.train("finetune", data=data / "flowers/train", overrides={"data.per_class": 8, "data.image_size": 32})
    model = load_recipe(run.path).model
    assert (model["source"], model["pooling"], model["least_side"]) == (BEST_FROZEN, "stages", 224)
    assert run.metrics["test"]["accuracy"] > 0.6 and len(run.history) == 1 and not run.card.missing
    assert run.model.get_layer("features").output.shape == (None, 9 * 384)
    assert zoo.replace_head(run.model, 2, blocks=2).get_layer("features").output.shape == (None, 384)


def test_finetune_unfreezes_for_unfamiliar_pictures_and_not_for_everyday_ones(downloads, data):
    signs = untrained("finetune", data / "signs/train")
    flowers = untrained("finetune", data / "flowers/train", model__source="resnet18")
    assert ([stage.name for stage in signs.recipe.fits], signs.recipe.model["blocks"]) == (["head", "backbone"], 4)
    assert [stage.name for stage in flowers.recipe.fits] == ["only the head"]
    centred = keras.Model(flowers.model.input, flowers.model.get_layer("features").output)(flowers.dataset.train.x[:40])
    assert centred.shape == (40, 2 * (64 + 128 + 256 + 512) + 512)
    np.testing.assert_allclose(np.linalg.norm(centred, axis=1), 1, atol=1e-5)
