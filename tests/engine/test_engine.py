from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import get_args

import keras
import numpy as np
import pytest
from conftest import same_weights, trained, untrained
from sklearn import metrics

import zoo
from zoo.config.fit import Fit, Schedule
from zoo.config.keras_names import OptimizerName
from zoo.data.disk import DiskArray
from zoo.data.examples import Examples
from zoo.engine import batches, loop, strategy
from zoo.engine.backends import on_tensorflow
from zoo.engine.optimizers import make_optimizer
from zoo.engine.schedules import Rates

MLP = {"model__builder": "mlp", "fit__augment": False}
PLAIN = {"fit__augment": False, "fit__schedule": "constant", "fit__optimizer": "nesterov", "fit__epochs": 1}


def stock_fit(trainer, optimizer, loss):
    """Train the trainer's model with `model.fit`, on the batches that the engine would draw."""
    source = trainer.stage(0).engine(0.01).learner.batches
    chunks = [source.chunk(step, 1) for step in range(source.steps_per_epoch)]
    x = np.concatenate([chunk.data[0][chunk.per_step["rows"].ravel()] for chunk in chunks]).astype("float32")
    y = np.eye(10)[np.concatenate([chunk.per_step["y"][0] for chunk in chunks])]
    assert len(x) == len(trainer.dataset.train) and len(x) % source.batch_size
    trainer.model.compile(optimizer, loss, metrics=["accuracy"], jit_compile=False)
    return trainer.model.fit(x, y, source.batch_size, shuffle=False, verbose=0).history


@pytest.mark.parametrize(
    ("options", "xla"),
    [
        ({"model__builder": "mlp", "model__dropout": 0.3, "model__l2": 0.01, "model__max_norm": 0.8}, False),
        ({"model__builder": "small_cnn", "model__kernel": 4}, True),
        ({"model__builder": "small_cnn", "model__kernel": 2, "model__pool": 2, "model__padding": "valid"}, True),
        ({"model__builder": "mlp", "model__batch_norm": True, "model__l1": 0.001}, True),
        (
            {"model__builder": "fast_cnn", "model__filters": [4, 6], "model__kernels": [2], "model__padding": "valid"},
            False,
        ),
        ({"model__builder": "deep_cnn", "model__filters": [4], "model__kernel": 4, "model__padding": "valid"}, False),
    ],
)
def test_the_engine_gives_the_weights_of_stock_fit(options, xla, monkeypatch):
    monkeypatch.setattr(strategy, "STEPS_THAT_REPAY_XLA", 0 if xla else 10**9)
    ours, theirs = trained(**PLAIN | options), untrained(**PLAIN | options)
    loss = keras.losses.CategoricalCrossentropy(label_smoothing=0.05)
    history = stock_fit(theirs, keras.optimizers.SGD(0.01, 0.9, nesterov=True), loss)
    for a, b in zip(ours.model.get_weights(), theirs.model.get_weights(), strict=True):
        np.testing.assert_allclose(a, b, atol=2e-4)
    assert ours.record.history[0]["accuracy"] == pytest.approx(history["accuracy"][0], abs=0.002)


@pytest.mark.parametrize(
    "options",
    [
        {"model__builder": "fast_cnn", "model__filters": [4], "model__hidden": [8], "model__batch_norm_momentum": 0.64},
        {"model__builder": "deep_cnn", "model__filters": [4], "model__hidden": [8], "model__l2": 0.01},
    ],
)
def test_two_shards_give_the_weights_of_stock_fit_accumulating_half_batches(options, digits):
    settings = PLAIN | options | {"data": (digits[0][:192], digits[1][:192]), "fit__batch_size": 32}
    settings |= {"data__test": 0, "data__validation": 0, "fit__label_smoothing": 0, "fit__precision": "float32"}
    ours, theirs = trained(**settings, fit__shards=2), untrained(**settings | {"model__batch_norm_momentum": 0.8})
    chunk = theirs.stage(0).engine(0.01).learner.batches.chunk(0, 6)
    optimizer = keras.optimizers.SGD(0.01, 0.9, nesterov=True, gradient_accumulation_steps=2)
    theirs.model.compile(optimizer, "sparse_categorical_crossentropy", jit_compile=False)
    theirs.model.fit(
        chunk.data[0][chunk.per_step["rows"].ravel()], chunk.per_step["y"].ravel(), 16, shuffle=False, verbose=0
    )
    for a, b in zip(ours.model.get_weights(), theirs.model.get_weights(), strict=True):
        np.testing.assert_allclose(a, b, atol=2e-5)


def test_uneven_shards_weigh_each_example_alike_however_the_steps_are_chunked(monkeypatch):
    settings = PLAIN | {"model__builder": "small_cnn", "fit__batch_size": 20}
    whole, sharded = trained(**settings), trained(**settings, fit__shards=3)
    np.testing.assert_allclose(sharded.model.get_weights()[0], whole.model.get_weights()[0], atol=1e-5)
    assert sharded.record.history[0] == pytest.approx(whole.record.history[0], abs=1e-4)
    monkeypatch.setattr(loop, "CHUNK_SECONDS", 0)
    assert same_weights(trained(**settings, fit__shards=3).model, sharded.model)


@pytest.mark.parametrize(
    ("cores", "settings", "shards"),
    [
        (2, {"model__batch_norm": False}, 2),
        (2, {}, 1),
        (2, {"fit__shards": "cores"}, 2),
        (8, {"fit__shards": "cores"}, 4),
        (32, {"fit__shards": "cores"}, 1),
        (2, {"fit__shards": "cores", "fit__batch_size": 16}, 1),
        (2, MLP, 1),
    ],
)
def test_batch_norm_is_sharded_only_when_the_recipe_allows_it(cores, settings, shards, monkeypatch):
    monkeypatch.setattr(strategy.machine, "cores", lambda: cores)
    assert untrained(fit__steps=500, **settings).stage(0).engine(0.01).learner.stepper.strategy.shards == shards


def test_alike_sharded_models_in_two_threads_do_not_mix_their_weights():
    settings = PLAIN | {"model__builder": "small_cnn", "fit__shards": 2, "fit__epochs": 4}
    alone = [trained(seed=seed, **settings) for seed in (1, 2)]
    together = [untrained(seed=seed, **settings) for seed in (1, 2)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda trainer: trainer.run(), together))
    assert all(same_weights(a.model, b.model) for a, b in zip(alone, together, strict=True))


def test_a_stock_model_with_activations_inside_its_convolutions_trains_as_with_fit():
    @zoo.register_model("test_stock")
    def stock(spec):
        layers = keras.layers
        stack = [layers.Conv2D(3, 2, activation="relu"), layers.MaxPooling2D(), layers.Flatten()]
        penalized = layers.Dense(10, activation="softmax")
        return keras.Sequential([keras.Input(spec.input_shape), layers.Rescaling(spec.scale), *stack, penalized])

    settings = PLAIN | {"model__builder": "test_stock", "fit__optimizer": "adam", "fit__label_smoothing": 0}
    ours, theirs = trained(**settings), untrained(**settings)
    history = stock_fit(theirs, keras.optimizers.Adam(0.01), "categorical_crossentropy")
    assert ours.record.history[0]["loss"] == pytest.approx(history["loss"][0], rel=1e-4)
    np.testing.assert_allclose(ours.model.get_weights()[0], theirs.model.get_weights()[0], atol=1e-3)


def test_the_same_seed_gives_the_same_weights_however_the_steps_are_chunked(monkeypatch):
    settings = {"fit__epochs": 2, "model__dropout": 0.2, "model__filters": [4]}
    first, other = trained(seed=1, **settings), trained(seed=2, **settings)
    monkeypatch.setattr(loop, "CHUNK_SECONDS", 0)
    again = trained(seed=1, **settings)
    assert same_weights(first.model, again.model) and first.record == again.record
    assert not same_weights(first.model, other.model)


def test_dropout_under_xla_drops_its_share_afresh_each_step():
    layer, ones = keras.layers.Dropout(0.3, seed=1), keras.ops.ones((300, 300))
    first, second = (np.asarray(on_tensorflow.dropout(layer, ones)) for _ in range(2))
    assert np.mean(first == 0) == pytest.approx(0.3, abs=0.01) and first.mean() == pytest.approx(1, abs=0.01)
    for a, b in ((first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.015


def test_a_users_callback_sees_every_batch_and_can_stop_training():
    class Watcher(keras.callbacks.Callback):
        def on_train_begin(self, logs):
            self.batches = []

        def on_train_batch_end(self, batch, logs):
            self.batches.append((batch, "loss" in logs))

        def on_epoch_end(self, epoch, logs):
            logs["mine"] = float(self.model.optimizer.iterations.numpy())
            self.model.stop_training = epoch == 1

    watcher = Watcher()
    history = trained(callbacks=[watcher], **MLP).record.history
    assert watcher.batches == [(batch, True) for batch in range(21)] * 2
    assert [row["mine"] for row in history] == [21, 42]


def test_stock_callbacks_work_and_may_not_fight_the_schedule():
    halve = keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2)
    callbacks = [
        halve,
        keras.callbacks.ModelCheckpoint("best.keras", save_best_only=True),
        keras.callbacks.CSVLogger("log"),
    ]
    history = trained(callbacks=callbacks, **MLP, fit__epochs=2, fit__schedule="constant").record.history
    assert [row["learning_rate"] for row in history] == pytest.approx([0.005, 0.0025])
    assert zoo.load("best.keras").count_params() and "val_accuracy" in Path("log").read_text()
    with pytest.raises(zoo.ZooError, match="both set the rate"):
        untrained(callbacks=[keras.callbacks.ReduceLROnPlateau()], **MLP)


@pytest.mark.parametrize("name", get_args(OptimizerName))
def test_every_optimizer_learns_inside_the_xla_loop(name, monkeypatch):
    monkeypatch.setattr(strategy, "STEPS_THAT_REPAY_XLA", 0)
    rate = {"adadelta": 3, "sgd": 0.2, "adagrad": 0.2, "ftrl": 0.3, "adafactor": 0.1}.get(name, 0.01)
    settings = {"fit__optimizer": name, "fit__learning_rate": rate, "data__per_class": 64, "model__hidden": []}
    history = trained(**MLP, **settings, fit__epochs=6).record.history
    assert history[-1]["loss"] < 0.95 * history[0]["loss"]


def test_optimizer_arguments_and_clipping_reach_keras():
    made = make_optimizer(Fit(optimizer={"name": "rmsprop", "momentum": 0.9, "epsilon": 1e-10}, clip_norm=2), 0.1)
    assert (made.momentum, made.epsilon, made.global_clipnorm) == (0.9, 1e-10, 2)
    with pytest.raises(zoo.ZooError, match=r'Did you mean "fit.optimizer.momentum"'):
        make_optimizer(Fit(optimizer={"name": "sgd", "momentun": 0.9}), 0.1)


def test_averaged_weights_are_those_of_keras_ema():
    settings = PLAIN | {"model__builder": "mlp", "fit__label_smoothing": 0}
    ours, theirs = trained(**settings, fit__average_weights=0.9), untrained(**settings)
    stock_fit(theirs, keras.optimizers.SGD(0.01, 0.9, True, use_ema=True, ema_momentum=0.9), "categorical_crossentropy")
    np.testing.assert_allclose(ours.model.get_weights()[0], theirs.model.get_weights()[0], atol=1e-5)


stock = keras.optimizers.schedules


@pytest.mark.parametrize(
    ("settings", "formula"),
    [
        (
            {"name": "piecewise", "boundaries": [2, 5], "factors": [0.5, 0.1]},
            stock.PiecewiseConstantDecay([19, 49], [2.0, 1.0, 0.2]),
        ),
        ({"name": "exponential", "length": 3, "decay": 0.5}, stock.ExponentialDecay(2.0, 30, 0.5)),
        (
            {"name": "exponential", "length": 7, "unit": "steps", "staircase": True},
            stock.ExponentialDecay(2.0, 7, 0.1, True),
        ),
        ({"name": "power", "length": 4, "power": 0.5}, lambda t: 2 * (1 + t / 40) ** -0.5),
        ({"name": "power", "length": 100, "unit": "steps"}, stock.InverseTimeDecay(2.0, 1, 0.01)),
        ({"name": "cosine", "floor": 0.1}, stock.CosineDecay(2.0, 100, alpha=0.1)),
        (
            {"name": "cosine", "warmup": 0.2, "unit": "share"},
            lambda t: (t + 1) / 10 if t < 20 else 1 + np.cos(np.pi * (t - 20) / 80),
        ),
    ],
)
def test_a_schedule_follows_its_formula(settings, formula):
    found = Rates(Schedule(**settings), 2.0, steps_per_epoch=10, total_steps=100)(np.arange(100))
    np.testing.assert_allclose(found, [float(formula(step)) for step in range(100)], rtol=1e-4, atol=1e-7)


def test_the_schedule_drives_the_optimizer():
    settings = {
        "fit__optimizer": "sgd",
        "fit__schedule": {"warmup": 0},
        "model__builder": "mlp",
        "fit__label_smoothing": 0,
    }
    ours, theirs = trained(**PLAIN | settings), untrained(**PLAIN | settings)
    stock_fit(theirs, keras.optimizers.SGD(stock.CosineDecay(0.01, 21)), "categorical_crossentropy")
    np.testing.assert_allclose(ours.model.get_weights()[0], theirs.model.get_weights()[0], atol=1e-6)


def test_a_plateau_cuts_the_rate():
    settings = {"fit__schedule": "plateau", "fit__schedule__patience": 1, "fit__learning_rate": 1e-9}
    rates = [row["learning_rate"] for row in trained(**MLP, **settings, fit__epochs=4).record.history]
    assert rates == pytest.approx([1e-9, 1e-9, 1e-10, 1e-11], rel=1e-3, abs=0)


@pytest.mark.parametrize("every", [None, 5])
def test_early_stopping_keeps_the_best_weights(every):
    settings = {"fit__early_stopping": {"patience": 3, "every": every}, "fit__label_smoothing": 0, "model__l2": 1e-4}
    trainer = trained(**MLP, **settings, fit__epochs=500, fit__schedule="constant", fit__learning_rate=0.05)
    history, validation = trainer.record.history, trainer.dataset.validation
    kept = metrics.log_loss(validation.y, np.asarray(trainer.model(validation.x.astype("float32"))))
    assert len(history) < 100 and kept < history[-1]["val_loss"] and f"{kept:.4g}" in trainer.record.notes[0]
    assert history[-1]["step"] % (every or 21) == 0


def test_a_time_budget_stops_the_stage():
    assert len(trained(**MLP, fit__epochs=10**6, fit__max_seconds=0.5).record.history) < 10**4


def test_tensorboard_logs_are_written():
    trainer = untrained(**MLP, fit__epochs=1, fit__tensorboard=True)
    trainer.folder = Path()
    trainer.run()
    assert b"epoch_accuracy" in next(Path("tensorboard/stage1/validation").iterdir()).read_bytes()


def test_max_norm_bounds_each_units_incoming_weights():
    model = trained(fit__epochs=1, model__max_norm=0.2, model__filters=[4]).model
    for name, axes in (("block1_conv", (0, 1, 2)), ("block2_dense", 0)):
        norms = np.sqrt((model.get_layer(name).get_weights()[0] ** 2).sum(axis=axes))
        assert 0.19 < norms.max() <= 0.2001


def test_pruned_weights_stay_zero_in_later_stages():
    zeros = []

    class Zeros(keras.callbacks.Callback):
        def on_train_end(self, logs):
            zeros.append(np.concatenate([w.ravel() == 0 for w in self.model.get_weights() if w.ndim > 1]))

    trained(callbacks=[Zeros()], **MLP, fit__epochs=3, stages=[{"prune": {"sparsity": 0.8}}, {}])
    assert zeros[0].mean() == pytest.approx(0.8, abs=0.002) and np.array_equal(*zeros)


@pytest.mark.parametrize(
    "settings",
    [
        {"model__l1": 0.002, "fit__zero_below": 0.01},
        {
            "fit__optimizer": {"name": "ftrl", "l1_regularization_strength": 1.0},
            "fit__learning_rate": 0.5,
            "model__hidden": [],
        },
    ],
)
def test_strong_l1_and_ftrl_give_exact_zeros(settings):
    from zoo.training.scoring import zero_share

    trainer = trained(**MLP, **settings)
    assert zero_share(trainer.model) > 0.25 and trainer.record.history[-1]["val_accuracy"] > 0.8


def test_an_automatic_rate_trains_as_that_rate_set_by_hand():
    automatic = trained(**MLP, fit__learning_rate="auto", fit__epochs=5)
    rate = automatic.record.range_tests["1"].chosen
    assert 1e-3 < rate < 0.2 and automatic.record.history[-1]["val_accuracy"] > 0.85
    assert same_weights(automatic.model, trained(**MLP, fit__learning_rate=rate, fit__epochs=5).model)


def test_a_loss_that_becomes_nan_stops_the_run():
    x = np.random.default_rng(0).normal(size=(50, 2)) * 1000
    with pytest.raises(zoo.ZooError, match=r"NaN.*lower learning rate"):
        trained("linear_regression", (x, x[:, 0]), data__standardize=False, fit__optimizer="sgd")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"fit__early_stopping": True, "data__validation": 0}, "no validation data"),
        ({"fit__loss": "binary_crossentropy", "fit__loss__gama": 2}, "unknown key"),
        ({"fit__metrics": ["rmse"]}, "does not suit"),
        ({"fit__loss": "mse"}, "label smoothing"),
        ({"stages": [{}, {"freeze": "block9"}]}, "The choices are: block1"),
    ],
)
def test_settings_that_conflict_are_refused_before_training(settings, words):
    with pytest.raises(zoo.ZooError, match=words):
        untrained(**settings)


def test_a_file_sorted_by_label_is_streamed_in_well_mixed_batches(monkeypatch):
    monkeypatch.setattr(batches, "WINDOW_BYTES", 2**22)
    rows = np.arange(200_000, dtype="int32")
    np.repeat(rows, 32).tofile("rows")
    examples = Examples(DiskArray(Path("rows"), (len(rows), 32), rows.dtype), rows, rows // 100_000)
    source, step, seen, shares = batches.Batches(examples, 300, (0,)), 0, [], []
    while step < source.steps_per_epoch:
        chunk = source.chunk(step, 50)
        assert chunk.data[0].nbytes <= 2**22
        seen.append(chunk.data[0][chunk.per_step["rows"].ravel(), 0])
        assert np.array_equal(seen[-1] // 100_000, chunk.per_step["y"].ravel())
        shares += chunk.per_step["y"].mean(axis=1).tolist()
        step += chunk.steps
    assert (
        np.array_equal(np.sort(np.concatenate(seen)), rows) and np.percentile(np.abs(np.array(shares) - 0.5), 95) < 0.15
    )


def test_ftrl_goes_on_from_the_weights_that_it_is_given():
    trainer = untrained(**MLP, fit__optimizer="ftrl", fit__steps=3, fit__learning_rate=1e-4)
    before = trainer.model.get_weights()[0]
    trainer.run()
    assert 0 < np.abs(trainer.model.get_weights()[0] - before).max() < 1e-3


def test_stock_callbacks_can_watch_the_validation_accuracy():
    best = keras.callbacks.ModelCheckpoint("best.keras", monitor="val_accuracy", save_best_only=True)
    trainer = trained(callbacks=[keras.callbacks.EarlyStopping("val_accuracy"), best], **MLP, fit__epochs=3)
    assert best.best == max(row["val_accuracy"] for row in trainer.record.history) and Path("best.keras").exists()


def test_a_layer_with_no_xla_kernel_is_not_given_to_xla(monkeypatch):
    @zoo.register_model("test_turning")
    def turning(spec):
        inputs, x = zoo.scaled_input(spec)
        return keras.Model(inputs, zoo.head(keras.layers.Flatten()(keras.layers.RandomRotation(0.02)(x)), spec))

    monkeypatch.setattr(strategy, "STEPS_THAT_REPAY_XLA", 0)
    assert (
        trained(model__builder="test_turning", fit__augment=False, fit__epochs=3).record.history[-1]["accuracy"] > 0.5
    )


def test_a_loss_scale_changes_no_weight():
    plain, scaled = (trained(**MLP | PLAIN, **each) for each in ({}, {"fit__optimizer__loss_scale_factor": 1024}))
    np.testing.assert_allclose(plain.model.get_weights()[0], scaled.model.get_weights()[0], atol=1e-5)


def test_a_later_stage_that_does_harm_is_undone():
    good, harmful = {"epochs": 3}, {"epochs": 1, "learning_rate": 5.0, "schedule": "constant"}
    both = trained(**MLP, stages=[good, harmful])
    assert same_weights(both.model, trained(**MLP, stages=[good]).model) and "undone" in both.record.notes[0]


def test_bfloat16_is_not_chosen_without_onednn(monkeypatch):
    monkeypatch.setattr(strategy.machine, "has_bfloat16", lambda: True)
    monkeypatch.setattr(strategy, "uses_onednn", lambda: False)
    assert not strategy.uses_bfloat16("auto")


def test_a_filled_epoch_has_whole_batches_and_every_example():
    rows = np.arange(50)
    source = batches.Batches(Examples(rows[:, None], rows, rows), 16, (0,), fill=True)
    chunk = source.chunk(0, 9)
    assert chunk.ends_epoch and chunk.per_step["y"].shape == (4, 16) and set(chunk.per_step["y"].ravel()) == set(rows)
