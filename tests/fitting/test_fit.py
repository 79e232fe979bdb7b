"""`zoo.fit` against `model.fit`, on twins that start from the same weights."""

import csv

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import zoo
from zoo.engine import strategy
from zoo.fitting import feeds, frozen_base

RNG = np.random.default_rng(0)
X, IMAGES = RNG.normal(size=(70, 6)), RNG.random((70, 9, 9, 2), "float32")
LABELS, WORDS = RNG.integers(0, 3, 70), RNG.integers(0, 12, (70, 7))
AMOUNTS, WEIGHTS = X[:, :1] * 2 + 1, RNG.random(70)
SPARSE = "sparse_categorical_crossentropy"


def compiled(model, optimizer="adam", loss=SPARSE, **options):
    model.compile(optimizer, loss, **options)
    return model


def stack(shape, *stacked, **options):
    model = keras.Sequential([keras.Input(shape), *stacked, layers.Dense(3, activation="softmax")])
    return compiled(model, metrics=["accuracy"], **options)


def mlp(**options):
    return stack((6,), layers.Dense(8, activation="relu"), **options)


def twins(make):
    for _ in range(2):
        keras.utils.set_random_seed(1)
        yield make()


def assert_alike(ours, theirs):
    states = ([*model.weights, *model.optimizer.variables] for model in (ours, theirs))
    for found, expected in zip(*states, strict=True):
        np.testing.assert_allclose(found.numpy(), expected.numpy(), atol=1e-4, rtol=1e-4, err_msg=found.path)


def assert_as_stock(make, *data, stock_is_used=False, **options):
    """An option that is a function is called anew for each of the two."""
    (ours, theirs), histories = twins(make), []
    for model, fit in ((ours, zoo.fit), (theirs, keras.Model.fit)):
        keras.utils.set_random_seed(2)
        given = [each() if callable(each) else each for each in data]
        named = {"epochs": 2, "shuffle": False, "verbose": 0} | {
            k: v() if callable(v) else v for k, v in options.items()
        }
        histories.append(fit(model, *given, **named))
    assert (ours.train_function is not None) == stock_is_used
    found, expected = histories
    assert found is ours.history and (found.epoch, found.params) == (expected.epoch, expected.params)
    assert list(found.history) == list(expected.history)
    for name, values in expected.history.items():
        np.testing.assert_allclose(found.history[name], values, atol=1e-4, rtol=1e-4, err_msg=name)
    assert_alike(ours, theirs)
    return ours, theirs


@pytest.fixture(params=["plain", "quick"])
def way(request, monkeypatch):
    """A long training gets XLA or shards."""
    if request.param == "quick":
        monkeypatch.setattr(strategy, "STEPS_THAT_REPAY_XLA", 0)
        monkeypatch.setattr(strategy, "STEPS_THAT_REPAY_SHARDS", 0)
        monkeypatch.setattr(strategy.machine, "cores", lambda: 2)


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.hidden = layers.Dense(5, activity_regularizer="l2", kernel_regularizer="l1")
        self.norm, self.answer = layers.BatchNormalization(), layers.Dense(3)

    def call(self, x):
        x = ops.tanh(self.hidden(x))
        self.add_loss(0.1 * ops.mean(x**2))
        return self.answer(self.norm(x))


class Sign(keras.optimizers.Optimizer):
    def update_step(self, gradient, variable, learning_rate):
        self.assign_sub(variable, learning_rate * ops.tanh(100 * gradient))


class Largest(keras.metrics.Metric):
    def __init__(self):
        super().__init__(name="largest")
        self.most = self.add_variable((), "zeros")

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.most.assign(ops.maximum(self.most, ops.max(y_pred)))

    def result(self):
        return self.most


def spread_loss(y_true, y_pred):
    """No sum over examples, so a batch cannot be scored in parts."""
    return ops.std(y_true - y_pred[:, :1]) + ops.mean(y_pred**2)


def two_by_two():
    wide, words = keras.Input((6,), name="wide"), keras.Input((7,), dtype="int32", name="words")
    both = layers.Concatenate()([wide, layers.Flatten()(layers.Embedding(12, 2)(words))])
    outputs = [layers.Dense(3, "softmax", name="kind")(both), layers.Dense(1, name="amount")(both)]
    losses = {"kind": SPARSE, "amount": "mse"}
    return compiled(
        keras.Model([wide, words], outputs),
        loss=losses,
        loss_weights={"kind": 1.0, "amount": 0.3},
        metrics={"kind": ["accuracy"], "amount": ["mae"]},
    )


def tagger():
    return stack((7,), layers.Embedding(12, 4, mask_zero=True), layers.LSTM(3, return_sequences=True))


def cnn(**options):
    convolution = layers.Conv2D(4, 3, activation="relu"), layers.MaxPooling2D(), layers.Conv2D(3, 2)
    return stack((9, 9, 2), *convolution, layers.Flatten(), **options)


def decaying():
    rate = keras.optimizers.schedules.CosineDecay(0.05, 6)
    return mlp(optimizer=keras.optimizers.AdamW(rate, global_clipnorm=0.5, use_ema=True, ema_momentum=0.5))


KINDS = {
    "sequential": (mlp, (X, LABELS), {"validation_split": 0.2, "class_weight": {0: 2.0, 1: 0.5, 2: 1.0}}),
    "subclassed": (
        lambda: compiled(Subclassed(), "rmsprop", keras.losses.SparseCategoricalCrossentropy(from_logits=True)),
        (X, LABELS),
        {"sample_weight": WEIGHTS, "validation_data": (X[:9], LABELS[:9], WEIGHTS[:9])},
    ),
    "two inputs and outputs": (two_by_two, ({"words": WORDS, "wide": X}, {"kind": LABELS, "amount": AMOUNTS}), {}),
    "masks": (tagger, (WORDS, WORDS % 3), {}),
    "text": (
        lambda: stack((7,), layers.Embedding(12, 4), layers.Conv1D(4, 3), layers.GlobalMaxPooling1D()),
        (WORDS, LABELS),
        {},
    ),
    "lstm": (
        lambda: stack((7,), layers.Embedding(12, 4), layers.LSTM(4)),
        (WORDS, LABELS),
        {},
    ),
    "schedule": (
        decaying,
        (X, LABELS),
        {"initial_epoch": 1, "epochs": 4, "validation_split": 0.1, "validation_freq": 2},
    ),
    "the user's own": (
        lambda: compiled(
            keras.Sequential([layers.Conv2D(2, 3), layers.Flatten(), layers.Dense(2)]),
            Sign(0.01),
            spread_loss,
            metrics=[Largest()],
        ),
        (IMAGES, AMOUNTS),
        {},
    ),
}


@pytest.mark.filterwarnings("ignore:Layer .* does not support masking")
@pytest.mark.parametrize(
    ("way", "kind"),
    [(way, kind) for way in ("plain", "quick") for kind in KINDS if way == "plain" or kind != "lstm"],
    indirect=["way"],
)
def test_weights_history_and_optimizer_are_those_of_stock_fit(kind, way):
    make, data, options = KINDS[kind]
    assert_as_stock(make, *data, **options)


def test_stock_fit_goes_on_from_where_it_ended():
    ours, theirs = assert_as_stock(cnn, IMAGES, LABELS)
    assert "update_step" not in vars(ours.optimizer) and not any("call" in vars(each) for each in ours.layers)
    for model in (ours, theirs):
        model.fit(IMAGES, LABELS, shuffle=False, verbose=0)
    assert_alike(ours, theirs)
    ours.save("model.keras")
    assert keras.saving.load_model("model.keras").optimizer.iterations == 9


def random_model(seed):
    rng = np.random.default_rng(seed)
    x = inputs = keras.Input((9, 9, 2))
    for _ in range(2):
        padding, activation = rng.choice(["same", "valid"]), rng.choice(["relu", "linear", "silu"])
        kinds = [
            layers.Conv2D(3, 2, padding=padding, activation=activation, use_bias=False),
            layers.DepthwiseConv2D(2, padding=padding, use_bias=False),
        ]
        x = kinds[rng.integers(2)](x)
        x = layers.BatchNormalization(trainable=bool(rng.integers(2)))(x) if rng.integers(2) else x
        x = [layers.MaxPooling2D(), layers.ReLU(), lambda y: y * ops.sigmoid(y)][rng.integers(3)](x)
    x = layers.Softmax()(layers.Dense(3)([layers.Flatten(), layers.GlobalAveragePooling2D()][rng.integers(2)](x)))
    optimizers = keras.optimizers.SGD(0.05, 0.9), keras.optimizers.Adam(epsilon=1e-3), keras.optimizers.Adagrad()
    return compiled(keras.Model(inputs, x), optimizers[rng.integers(3)])


@pytest.mark.parametrize("seed", range(6))
def test_random_models_train_as_with_stock_fit(seed, monkeypatch):
    monkeypatch.setattr(strategy, "STEPS_THAT_REPAY_SHARDS", seed % 2 * 1000)
    assert_as_stock(lambda: random_model(seed), IMAGES, LABELS, validation_split=0.2)


class Pages(keras.utils.PyDataset):
    """Its batches change from epoch to epoch."""

    turn = 0

    def __len__(self):
        return 3

    def __getitem__(self, index):
        rows = slice(index * 32, index * 32 + 32)
        return X[rows] + self.turn, LABELS[rows], WEIGHTS[rows]

    def on_epoch_end(self):
        self.turn += 0.1


def batched():
    return tf.data.Dataset.from_tensor_slices((X, LABELS)).batch(16)


@pytest.mark.filterwarnings("ignore:Your input ran out")
@pytest.mark.parametrize(
    ("data", "options"),
    [
        ((batched,), {"validation_data": batched, "validation_steps": 2, "class_weight": {0: 3.0, 1: 1.0, 2: 1.0}}),
        ((lambda: batched().filter(lambda *_: True),), {}),
        ((lambda: batched().repeat(),), {"steps_per_epoch": 3, "epochs": 3}),
        ((Pages,), {"validation_data": Pages}),
        ((X, LABELS), {"steps_per_epoch": 2, "batch_size": 16, "epochs": 4}),
    ],
)
def test_data_sets_make_the_epochs_that_stock_fit_makes(data, options):
    assert_as_stock(mlp, *data, **options)


def test_arrays_too_large_for_the_device_and_frames_train_alike(way, monkeypatch):
    import pandas as pd

    monkeypatch.setattr(feeds, "RESIDENT_BYTES", 0)
    assert_as_stock(mlp, pd.DataFrame(X), pd.Series(LABELS), batch_size=8)


class Diary(keras.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.entries = []
        hooks = [
            f"on_{what}_{when}"
            for what in ("train", "epoch", "train_batch", "test", "test_batch")
            for when in ("begin", "end")
        ]
        for hook in hooks:
            setattr(self, hook, lambda *given, logs=None, hook=hook: self.note(hook, *given, logs))

    def note(self, hook, *given):
        logs = next((each for each in given if isinstance(each, dict)), {})
        self.entries.append((hook, [each for each in given if isinstance(each, int)], dict(logs)))
        if hook == "on_train_batch_end" and self.model.optimizer.iterations == 5:
            self.model.stop_training = True


def test_callbacks_get_every_hook_in_order_with_the_same_logs():
    diaries = []
    callbacks = lambda: diaries.append(Diary()) or diaries[-1:]  # noqa: E731
    assert_as_stock(mlp, X, LABELS, validation_data=(X[:40], LABELS[:40]), callbacks=callbacks, epochs=3)
    for ours, theirs in zip(*(diary.entries for diary in diaries), strict=True):
        assert ours[:2] == theirs[:2] and ours[2] == pytest.approx(theirs[2], abs=1e-4)


def test_stock_callbacks_act_as_they_do_in_stock_fit(capsys):
    stock = keras.callbacks

    def callbacks():
        return [
            stock.ReduceLROnPlateau("val_loss", patience=1, min_delta=1),
            stock.EarlyStopping("val_accuracy", patience=3, min_delta=1, restore_best_weights=True),
            stock.ModelCheckpoint("best.keras", save_best_only=True),
            stock.CSVLogger("log.csv", append=True),
        ]

    ours, _ = assert_as_stock(mlp, X, LABELS, validation_split=0.2, callbacks=callbacks, epochs=9, verbose=2)
    rows = list(csv.reader(open("log.csv")))  # noqa: PTH123, SIM115
    assert len(ours.history.epoch) == 4 and len(rows) == 9 and "learning_rate" in rows[0]
    assert capsys.readouterr().out.count("Epoch 4/9\n2/2 - ") == 2


def test_a_backup_resumes_at_its_epoch():
    def crash(epoch, _logs):
        if epoch == 2:
            raise RuntimeError

    (ours, theirs), options = twins(mlp), {"epochs": 4, "shuffle": False, "verbose": 0}
    backup = keras.callbacks.BackupAndRestore("backup")
    with pytest.raises(RuntimeError):
        zoo.fit(ours, X, LABELS, callbacks=[backup, keras.callbacks.LambdaCallback(on_epoch_begin=crash)], **options)
    ours = mlp()
    assert zoo.fit(ours, X, LABELS, callbacks=[backup], **options).epoch == [2, 3]
    theirs.fit(X, LABELS, **options)
    assert_alike(ours, theirs)


def test_shuffling_follows_the_seed_and_shows_each_example_once_an_epoch():
    first, second = twins(mlp)
    for model in (first, second):
        keras.utils.set_random_seed(5)
        zoo.fit(model, X, LABELS, epochs=2, verbose=0)
    assert all(map(np.array_equal, first.get_weights(), second.get_weights(), strict=True))
    feed = feeds.ArrayFeed((X, LABELS), 32, seed=0)
    epochs = [np.concatenate([feed.chunk(step, 1).per_step["rows"][0] for step in range(n, n + 3)]) for n in (0, 3)]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(70)) and list(epochs[0]) != list(epochs[1])


class Scaled(layers.Layer):
    def call(self, x):
        return 2 * x


def on_frozen_base(*, noisy=False, told=True):
    inner = [layers.Conv2D(4, 3), layers.BatchNormalization(), layers.Dropout(0.5), layers.GlobalMaxPooling2D()]
    base = keras.Sequential([keras.Input((9, 9, 2)), *inner])
    base.trainable = False
    picture, numbers = keras.Input((9, 9, 2)), keras.Input((6,))
    seen = layers.RandomFlip()(picture) if noisy else picture
    both = layers.Concatenate()([base(seen, training=False) if told else base(seen), numbers])
    return compiled(keras.Model([picture, numbers], layers.Dense(3, "softmax")(Scaled()(layers.Dense(4)(both)))))


@pytest.fixture
def fills(monkeypatch):
    calls, fill = [], frozen_base.FrozenBase.fill
    monkeypatch.setattr(frozen_base.FrozenBase, "fill", lambda *given: calls.append(given[0]) or fill(*given))
    return calls


@pytest.mark.parametrize(("options", "layers_kept"), [({}, 5), ({"told": False}, 2), ({"noisy": True}, 0)])
def test_a_frozen_base_is_computed_once_as_far_as_that_is_exact(options, layers_kept, fills):
    assert_as_stock(lambda: on_frozen_base(**options), [IMAGES, X], LABELS, epochs=3, validation_split=0.2)
    assert [len(base.base.steps) for base in fills] == [layers_kept] * (2 if layers_kept else 0)


def test_a_frozen_base_that_a_callback_changes_is_computed_again(fills):
    class Doubling(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            kernel = self.model.non_trainable_weights[0]
            kernel.assign(kernel * (2 if epoch == 2 else 1))

    assert_as_stock(on_frozen_base, [IMAGES, X], LABELS, epochs=4, callbacks=lambda: [Doubling()])
    assert len(fills) == 2


def test_a_model_of_the_zoo_is_loaded_frozen_and_fitted(digits_run, digits):
    def load():
        zoo.freeze(model := zoo.load(digits_run.path), 1)
        return compiled(model, "sgd")

    assert_as_stock(load, digits[0][:70], digits[1][:70])


class OwnStep(keras.Sequential):
    def train_step(self, data):
        return super().train_step(data)


def ragged():
    pages = [(WORDS[:8, :length], LABELS[:8]) for length in (3, 5)]
    return tf.data.Dataset.from_generator(lambda: iter(pages), ("int32", "int32"), ((8, None), (8,)))


@pytest.mark.parametrize(
    ("make", "data", "reason"),
    [
        (lambda: compiled(OwnStep([layers.Dense(3, "softmax")])), (X, LABELS), "the model has its own train_step"),
        (lambda: mlp(run_eagerly=True), (X, LABELS), "the model was compiled with run_eagerly=True"),
        (mlp, (lambda: ((X, LABELS) for _ in range(2)),), "the data is a generator"),
        (lambda: stack((None,), layers.Embedding(12, 2), layers.GlobalMaxPooling1D()), (ragged,), "the shape of an"),
    ],
)
def test_what_the_engine_cannot_do_goes_to_stock_fit_with_one_line(make, data, reason, capsys):
    assert_as_stock(make, *data, stock_is_used=True, epochs=1)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"zoo.fit uses model.fit, because {reason}")


@pytest.mark.parametrize(
    ("make", "x", "y", "message"),
    [
        (mlp, X, LABELS + 1, "label value of 3"),
        (lambda: stack((7,), layers.Embedding(11, 2), layers.Flatten()), WORDS, LABELS, r"11 is not in \[0, 11\)"),
        (cnn, np.zeros((70, 12, 12, 2)), LABELS, "shape"),
    ],
)
def test_bad_data_raises_what_stock_fit_raises_and_spoils_no_weight(make, x, y, message, monkeypatch):
    monkeypatch.setattr(strategy, "STEPS_THAT_REPAY_XLA", 0)
    model = make()
    with pytest.raises((tf.errors.InvalidArgumentError, ValueError), match=message):
        zoo.fit(model, x, y, batch_size=35, verbose=0)
    assert all(np.isfinite(each).all() for each in model.get_weights())


def test_code_that_xla_would_drop_or_refuse_still_runs(monkeypatch):
    monkeypatch.setattr(strategy, "STEPS_THAT_REPAY_XLA", 0)
    seen = []

    def through_python(y_true, y_pred):
        return tf.reshape(tf.numpy_function(lambda y: seen.append(len(y)) or np.float32(1), [y_pred], "float32"), ())

    def printing(y_true, y_pred):
        tf.print("step", output_stream="file://printed.txt")
        return 0.0

    for metric in (through_python, printing):
        zoo.fit(compiled(keras.Sequential([layers.Dense(1)]), loss="mse", metrics=[metric]), X, AMOUNTS, verbose=0)
    assert seen == [32, 32, 6] and tf.io.read_file("printed.txt") == b"step\n" * 3


def test_bfloat16_is_near_and_leaves_the_model_in_float32():
    ours, theirs = twins(cnn)
    found = zoo.fit(ours, IMAGES, LABELS, shuffle=False, verbose=0, precision="bfloat16").history["loss"]
    expected = theirs.fit(IMAGES, LABELS, shuffle=False, verbose=0).history["loss"]
    assert found != pytest.approx(expected, abs=1e-6) and found == pytest.approx(expected, abs=0.02)
    assert ours.predict_on_batch(IMAGES).dtype == "float32"


def test_mistakes_get_one_clear_error():
    with pytest.raises(zoo.ZooError, match="not compiled"):
        zoo.fit(keras.Sequential([layers.Dense(1)]), X, AMOUNTS)
    with pytest.raises(zoo.ZooError, match='Did you mean "bfloat16"'):
        zoo.fit(mlp(), X, LABELS, precision="float16")


@pytest.mark.parametrize(("chosen", "is_on", "says"), [(None, False, True), ("0", False, False), (None, True, False)])
def test_a_late_import_is_named_where_it_slows_convolutions(chosen, is_on, says, monkeypatch, capsys):
    monkeypatch.setattr("zoo.fitting.running.uses_onednn", lambda: is_on)
    monkeypatch.setattr("zoo._utils.machine.instructions", lambda: "sse avx2")
    monkeypatch.setattr("os.environ", {"TF_ENABLE_ONEDNN_OPTS": chosen} if chosen else {})
    model = keras.Sequential([keras.Input((3, 1)), keras.layers.Conv1D(1, 3), keras.layers.Flatten()])
    model.compile("sgd", "mse")
    zoo.fit(model, np.ones((2, 3, 1)), np.ones(2), verbose=2)
    assert ("Import zoo before Keras" in capsys.readouterr().err) == says
