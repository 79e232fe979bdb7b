"""What the processes of test_data_parallel.py run: `python worker.py JOB...`. Each job leaves JOB-INDEX.npz."""

import os
import signal
import sys

import numpy as np

import zoo
from zoo._utils.libraries import claim_process, keras, tf
from zoo.engine import batches

RNG = np.random.default_rng(0)
X, WORDS, LABELS = RNG.normal(size=(130, 6)).astype("float32"), RNG.integers(0, 9, (130, 4)), RNG.integers(0, 3, 130)
# 97 training examples leave a last batch of one, which is too few to go round.
RECIPE = {
    "model": {"builder": "mlp", "hidden": [8], "l2": 0.01},
    "data": {"validation": 20, "test": 13},
    "fit": {"epochs": 40, "batch_size": 32, "augment": False, "learning_rate": 0.03, "clip_norm": 0.5},
    "fit.early_stopping": {"patience": 2, "every": 3},
}


def recipe_run(out, **options):
    overrides = RECIPE | options.pop("overrides", {})
    return zoo.train("digits", data=(X, LABELS), overrides=overrides, out=out, **options)


def own_model(**options):
    """Two outputs, an embedding, an added loss, and a loss that is no mean over examples."""
    keras.utils.set_random_seed(options.pop("seed", 0))
    numbers, words, layers = keras.Input((6,)), keras.Input((4,), dtype="int32"), keras.layers
    both = layers.Concatenate()([numbers, layers.Flatten()(layers.Embedding(9, 2)(words))])
    hidden = layers.Dense(5, "tanh", activity_regularizer="l2", kernel_regularizer="l1")(both)
    outputs = [layers.Dense(3, "softmax", name="kind")(hidden), layers.Dense(1, name="size")(hidden)]
    model = keras.Model([numbers, words], outputs)
    losses = ["sparse_categorical_crossentropy", keras.losses.MeanSquaredError(reduction="sum")]
    model.compile(keras.optimizers.Adam(0.01, clipnorm=1), losses, metrics=["accuracy", "mae"])
    fit = options.pop("fit", zoo.fit)
    history = fit(model, [X, WORDS], [LABELS, X[:, 0]], epochs=2, validation_split=0.25, shuffle=False, **options)
    return [*model.get_weights(), np.array(list(history.history.values()))]


def from_disk(index, devices):
    """The rows that this process has read for its steps."""
    batches.RESIDENT_BYTES, counts, read = 0, [], batches.Batches._read
    batches.Batches._read = lambda *given: counts.append(len((window := read(*given)).source)) or window
    recipe_run("run", devices=devices)
    return [np.array(counts)]


def stopping_at(step):
    class Killing(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            if self.model.optimizer.iterations >= step:
                os.kill(os.getpid(), signal.SIGKILL)

    return [Killing()]


NOISY = {
    "model.dropout": 0.2,
    "model.batch_norm": True,
    "fit.early_stopping": False,
    "fit.epochs": 6,
    "checkpoint_seconds": 1e-6,
}


def main(jobs):
    claim_process()
    if devices := int(os.environ.get("DEVICES", 0)) or None:
        tf.config.set_logical_device_configuration(
            tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * devices
        )
    index = zoo.join_workers()
    from zoo.runs import checkpoints

    checkpoints._MOST_TIME_SHARE = 1e9
    for job in jobs:
        if job == "recipe":
            np.savez(f"{job}-{index}.npz", *from_disk(index, devices))
        elif job == "own":
            np.savez(f"{job}-{index}.npz", *own_model(devices=devices, seed=index, verbose=0))
        else:
            recipe_run(
                job.partition("+")[0].removeprefix("kill-"),
                overrides=NOISY,
                resume=job.endswith("+"),
                callbacks=stopping_at(12 if job.startswith("kill-") and index else 1e9),
            )


if __name__ == "__main__":
    main(sys.argv[1:])
