import shutil
from pathlib import Path

import keras
import numpy as np
import onnx
import pytest
from conftest import same_weights

import zoo
from zoo.formats.master import Master
from zoo.formats.sessions import open_session
from zoo.formats.writers import RUN_FORMATS


@pytest.mark.parametrize("name", ["code.keras", "code.h5"])
def test_a_model_file_with_code_is_refused(name):
    keras.Sequential([keras.Input((2,)), keras.layers.Lambda(lambda x: x + 1, output_shape=(2,))]).save(name)
    with pytest.raises(zoo.ZooError, match="carries code"):
        zoo.load(name)


def test_a_damaged_or_unknown_model_is_named(digits_run):
    shutil.copytree(digits_run.path, "run")
    for file in ("model.keras", "model.h5", "model.onnx"):
        Path("run", file).write_bytes(Path("run", file).read_bytes()[:5000])
    for opener, name in (
        (zoo.load, "run"),
        (zoo.Predictor, "run"),
        (zoo.load, "run/model.keras"),
        (zoo.load, "run/model.h5"),
    ):
        with pytest.raises(zoo.ZooError, match="damaged"):
            opener(name)
    with pytest.raises(zoo.ZooError, match=r'Did you mean "mnist_best".*mnist_mlp'):
        zoo.load("mnist_bets")


@pytest.mark.parametrize("as_node", [False, True])
def test_an_onnx_file_cannot_read_other_files(as_node):
    Path("secret").write_bytes(bytes(4))
    tensor = onnx.TensorProto(name="w", dims=[1], data_type=onnx.TensorProto.FLOAT, data_location="EXTERNAL")
    tensor.external_data.add(key="location", value="secret")
    nodes = [onnx.helper.make_node("Constant", [], ["w"], value=tensor)] if as_node else []
    output = onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1])
    graph = onnx.helper.make_graph(
        [*nodes, onnx.helper.make_node("Neg", ["w"], ["y"])], "g", [], [output], [] if as_node else [tensor]
    )
    with pytest.raises(zoo.ZooError, match="keeps tensors in other files"):
        open_session(onnx.helper.make_model(graph).SerializeToString())


@pytest.mark.parametrize("form", ["keras", "h5"])
@pytest.mark.parametrize("stateful", [False, True])
def test_the_zoos_own_files_open_as_keras_opens_them_and_train_on(form, stateful):
    layers, x = keras.layers, np.random.default_rng(0).random((4, 3, 2), "float32")
    (scaling := layers.Normalization()).adapt(x * 9)
    body = scaling, layers.BatchNormalization(), layers.Dropout(0.5), layers.GRU(3, stateful=stateful), layers.Dense(1)
    model = keras.Sequential([keras.Input((3, 2), batch_size=4), *body])
    RUN_FORMATS[form].write(Master(model, [x], {}), path := Path(f"model.{form}"))
    ours, theirs = zoo.load(path), keras.saving.load_model(path, compile=False)
    assert same_weights(ours, theirs) and np.array_equal(ours(x), theirs(x))
    assert [each.trainable for each in ours.variables] == [each.trainable for each in theirs.variables]
    ours.compile("sgd", "mse")
    ours.train_on_batch(x, np.ones(4))
    assert not same_weights(ours, theirs)
