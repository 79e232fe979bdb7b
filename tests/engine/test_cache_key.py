import keras
import numpy as np
import pytest
from conftest import same_weights, trained

import zoo
from zoo.engine import strategy
from zoo.engine.backends import tensorflow_loops
from zoo.engine.step import TrainingStep

SHORT_FIT = {"recipe": "table", "fit__epochs": 2, "fit__batch_size": 16}


def table_of(seed):
    """Each seed has its own scaling of the columns and of the target, as each fold does."""
    x = np.random.default_rng(seed).normal(seed, seed + 1, (96, 4))
    return x, x[:, 0] * 3 + x[:, 1]


@pytest.mark.parametrize("xla", [False, True])
def test_another_fold_seed_or_rate_is_not_traced_again_and_gives_its_own_weights(xla, monkeypatch):
    monkeypatch.setattr(strategy, "STEPS_THAT_REPAY_XLA", 0 if xla else 10**9)
    tensorflow_loops._kept.clear()
    alone = trained(data=table_of(2), seed=2, **SHORT_FIT)
    tensorflow_loops._kept.clear()
    first = trained(data=table_of(1), seed=1, **SHORT_FIT, fit__learning_rate=0.1).model
    before = first.get_weights()
    monkeypatch.setattr(TrainingStep, "_gradients", lambda *_, **__: pytest.fail("traced again"))
    second = trained(data=table_of(2), seed=2, **SHORT_FIT)
    assert same_weights(second.model, alone.model) and second.record == alone.record
    assert all(map(np.array_equal, before, first.get_weights(), strict=True))


@pytest.mark.parametrize(
    "change",
    [
        {"model__dropout": 0.5},
        {"model__activation": "tanh"},
        {"model__l2": 0.1},
        {"model__max_norm": 0.1},
        {"fit__optimizer__weight_decay": 2},
        {"fit__optimizer": "nadam"},
        {"fit__decay_biases": True},
        {"fit__clip_value": 0.001},
        {"fit__loss": {"name": "huber", "delta": 0.01}},
        {"fit__freeze": 1},
        {"fit__backbone_rate": 0.1},
        {"fit__prune": True},
    ],
    ids=str,
)
def test_no_changed_setting_is_served_by_earlier_compiled_code(change):
    usual = trained(data=table_of(1), **SHORT_FIT).model
    after = trained(data=table_of(1), **SHORT_FIT | change).model
    tensorflow_loops._kept.clear()
    assert same_weights(after, trained(data=table_of(1), **SHORT_FIT | change).model)
    assert not same_weights(after, usual)


@pytest.mark.parametrize("kind", ["activation", "regularizer", "late regularizer", "array"])
def test_a_users_code_that_keeps_its_name_but_changes_is_traced_again(kind):
    def weights_with(factor):
        def gelu(x):
            return x * factor

        class Penalty(keras.regularizers.L2):
            def __call__(self, x):
                return factor * super().__call__(x)

        @zoo.register_model("test_changing")
        def changing(spec):
            inputs, x = zoo.scaled_input(spec)
            options = {"activation": {"activation": gelu}, "regularizer": {"kernel_regularizer": Penalty()}}
            x = (dense := keras.layers.Dense(3, name="dense", **options.get(kind, {})))(x)
            if kind == "late regularizer":
                dense.kernel.regularizer = keras.regularizers.L2(factor)
            x = x * np.full(3, factor, "float32") if kind == "array" else x
            return keras.Model(inputs, zoo.head(x, spec))

        return trained(data=table_of(1), **SHORT_FIT, model__builder="test_changing").model

    assert not same_weights(weights_with(1.0), weights_with(2.0))
