from itertools import cycle
from pathlib import Path
from typing import get_args

import keras
import numpy as np
import pytest
from conftest import BUILDERS, built

import zoo
from zoo.config.registry import builders
from zoo.formats.checking import write_checked
from zoo.formats.litert import litert_format
from zoo.formats.master import Master, random_inputs
from zoo.formats.writers import RUN_FORMATS, Format
from zoo.models.style import Activation


def write_every_format(model):
    master = Master(model, random_inputs((32, 32, 3), 1, len(model.inputs)), {"classes": []})
    for form in (*RUN_FORMATS.values(), litert_format()):
        write_checked(master, form, Path(form.file))
    assert len(list(Path().iterdir())) == 5


# ResNet-50 has no layer that ResNet-18 lacks, and a transformer's later blocks none that its first ones lack.
@pytest.mark.parametrize("name", [name for name in BUILDERS if name != "resnet50"])
def test_every_builder_survives_every_format(name):
    model = zoo.replace_head(built(name), 3, blocks=2) if name == "dinov2_small" else built(name)
    if builders()[name].traits.get("backbone"):
        # Untrained, a deep net has logits in the hundreds, whose rounding alone would move the probabilities.
        head = model.get_layer("logits")
        largest = np.abs(keras.Model(model.input, head.output)(np.zeros((1, 32, 32, 3)))).max()
        head.kernel.assign(head.kernel / max(largest, 1))
    write_every_format(model)


def test_every_activation_and_layer_option_survives_every_format():
    inputs = keras.Input((32, 32, 3))
    ends = [
        zoo.build("small_cnn", (32, 32, 3), 3, activation=name, **options)
        for name, options in zip(get_args(Activation), cycle([{}, {"batch_norm": True, "pooling": "average"}]))
    ]
    for number, model in enumerate(ends):
        model.name = f"part{number}"
    write_every_format(keras.Model(inputs, keras.layers.Average()([model(inputs) for model in ends])))


def test_a_users_residual_sums_and_gates_survive_every_format():
    inputs = keras.Input((32, 32, 3))
    x = keras.layers.Conv2D(3, 1)(inputs)
    x = keras.ops.maximum(inputs - x, x * x + inputs)
    write_every_format(keras.Model(inputs, keras.layers.Dense(3, activation="softmax")(keras.layers.Flatten()(x))))


def test_an_export_that_answers_otherwise_is_not_kept(digits_run):
    master = Master(digits_run.model, random_inputs((8, 8, 1), 16), digits_run.card.for_exports)
    faulty = Format("model.onnx", RUN_FORMATS["onnx"].write, lambda *_: master.expected + 0.001)
    with pytest.raises(zoo.ZooError, match="differ from the master's"):
        write_checked(master, faulty, Path("model.onnx"))
    assert not any(Path().iterdir())
