import json
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import onnxruntime
import pytest
from conftest import ROOT, paint, python, scenes, trained
from PIL import Image
from random_weights import pictures, random_tensor
from safetensors.numpy import save_file

import zoo
from zoo.models.backbones.families import family_of
from zoo.models.published.catalogue import checkpoints, defaults
from zoo.models.published.folders import read_config
from zoo.models.published.tensors import usual_shapes

TIMMS = json.loads((ROOT / "tests/models/timm_outputs.json").read_text())
HEADS = {
    "resnet10t": {"fc": 512},
    "seresnext26d_32x4d": {"fc": 2048},
    "tf_efficientnetv2_b0": {"classifier": 1280},
    "mobilenetv2_050": {"classifier": 1280},
    "mobilenetv3_small_050": {"classifier": 1024},
    "mobilenetv4_conv_small_050": {"classifier": 1280},
    "convnext_atto": {"head.fc": 320},
    "deit_tiny_distilled_patch16_224": {"head": 192, "head_dist": 192},
    "vit_small_patch14_reg4_dinov2": {"head": 384},
}


def checkpoint(name, folder="mine", change=lambda shapes: None, **config):
    """A folder as timm saves one, with the weights that its stored outputs are from."""
    side, shapes = TIMMS[name]["side"], usual_shapes(name)
    for key, width in HEADS[name].items():
        shapes |= {f"{key}.weight": (7, width), f"{key}.bias": (7,)}
    if "pos_embed" in shapes:
        _, count, width = shapes["pos_embed"]
        shapes["pos_embed"] = (1, 9 + count - math.isqrt(count) ** 2, width)
    change(shapes)
    Path(folder).mkdir()
    save_file({key: random_tensor(key, shape) for key, shape in shapes.items()}, f"{folder}/model.safetensors")
    config = {"architecture": name, "num_classes": 7, "pretrained_cfg": {"input_size": [3, side, side]}} | config
    Path(folder, "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize("name", TIMMS)
def test_a_member_of_each_family_gives_timms_outputs(name):
    model = zoo.load(checkpoint(name))
    logits = keras.Model(model.input, model.get_layer("logits").output)(pictures(model.input_shape[1:]))
    np.testing.assert_allclose(logits, TIMMS[name]["logits"], atol=1e-4, rtol=1e-4)
    assert all(type(layer).__module__.startswith("keras.") for layer in model.layers)


def test_every_listed_architecture_has_a_family_and_its_shapes(command):
    assert len(defaults()) >= 120 and len(checkpoints()) >= 350
    assert all(family_of(name) and usual_shapes(name) for name in defaults())
    assert command("list", "--hub")[1].count(" M ") == len(defaults())
    assert "cc-by-nc-4.0, which forbids commercial use" in command("list", "--hub", "resnet18.fb")[1]


def test_show_needs_no_download(command, monkeypatch):
    monkeypatch.delattr("zoo.models.published.tensors.fetch")
    shown = command("show", "timm/resnet18.fb_ssl_yfcc100m_ft_in1k")[1]
    assert all(words in shown for words in ("11,699,112 parameters", "46.8 MB", "forbids commercial use"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (
            {"change": lambda shapes: shapes.pop("bn1.bias")},
            "it lacks bn1.bias. The nearest architecture that loads is resnet10t",
        ),
        ({"change": lambda shapes: shapes.update(more=(1,))}, "it also has more"),
        ({"architecture": "resnet18"}, "They are those of resnet10t"),
        ({"architecture": "resnetv2_50"}, 'Did you mean "resnet'),
        ({"num_classes": 9}, "no head of 9 outputs"),
        ({"model_args": {"act_layer": "gelu"}}, 'changes "act_layer"'),
    ],
)
def test_a_checkpoint_that_is_not_what_it_says_is_refused(arguments, words):
    with pytest.raises(zoo.ZooError, match=words):
        zoo.load(checkpoint("resnet10t", **arguments))


@pytest.mark.parametrize(
    ("name", "words"),
    [("resnet51", '"resnet50"'), ("timm/resnet50.a1_1k", "timm/resnet50.a1_in1k"), ("rns/a", "no run folder")],
)
def test_an_unknown_name_gets_the_nearest_and_is_sent_nowhere(name, words, command, monkeypatch):
    monkeypatch.delattr("zoo.models.published.finding.fetch")
    assert words in command("predict", name, "a.png")[2]


def test_a_checkpoint_is_converted_once_by_two_processes_and_then_needs_no_tensorflow():
    checkpoint("resnet10t", label_names=list("abcdefg"))
    scenes(1)[0].save("a.png")
    program = "import sys, zoo; print(zoo.Predictor('mine').classify('a.png')[0], 'tensorflow' in sys.modules)"
    with ThreadPoolExecutor(2) as pool:
        said = sorted(done.stdout for done in pool.map(lambda _: python("-c", program), range(2)))
    best = "abcdefg"[np.argmax(zoo.load("mine")(zoo.prepare("mine", "a.png")))]
    assert said == [f"{best} False\n", f"{best} True\n"]


@pytest.mark.parametrize("name", ["mobilenetv3_small_050", "deit_tiny_distilled_patch16_224"])
def test_a_published_model_gives_features_takes_other_sizes_and_is_a_source(name):
    features = zoo.load(checkpoint(name), head=False, size=(64, 96))
    assert features(np.zeros((1, 64, 96, 3))).shape == (1, sum(HEADS[name].values()))
    model = trained(
        "images",
        paint("p", {"a": 5, "b": 5}),
        model={"builder": "transfer", "source": "mine", "blocks": 2},
        fit__steps=1,
        fit__freeze=1,
    ).model
    assert np.array_equal(model.get_weights()[0], features.get_weights()[0])


@pytest.mark.parametrize(
    "preparation", [{"crop_pct": 0.875}, {"crop_pct": 1.15, "crop_mode": "squash", "interpolation": "bilinear"}]
)
def test_a_raw_file_resizes_as_the_predictor_does(preparation):
    checkpoint("resnet10t", pretrained_cfg={"input_size": [3, 78, 78]} | preparation)
    session = onnxruntime.InferenceSession(zoo.export("mine", "onnx", "raw.onnx", raw=True))
    for picture, size in zip(scenes(3), [(301, 200), (40, 57), (78, 78)], strict=True):
        picture = picture.resize(size, Image.Resampling.NEAREST)
        expected = zoo.Predictor("mine").predict(picture)
        np.testing.assert_allclose(session.run(None, {"input": np.asarray(picture)[None]})[0], expected, atol=2e-3)
    np.testing.assert_allclose(zoo.Predictor("raw.onnx").predict(picture), expected, atol=1e-5)


def test_resnet18_names_imagenets_pictures(downloads, data):
    files = sorted((data / "imagenet").iterdir())[:20]
    said = zoo.Predictor("resnet18").classify(files)
    assert (
        sum(file.stem.partition("_")[2].replace("_", " ") in name for file, name in zip(files, said, strict=True)) >= 17
    )


def test_dinov2_gives_what_transformers_gives(downloads):
    model = zoo.build("dinov2_small", (112, 154, 3), 2)
    found = keras.Model(model.input, model.get_layer("features").output)(pictures((112, 154, 3))[1:])
    np.testing.assert_allclose(found[0, ::100], [-1.28109, 1.49615, -4.54707, 0.23921], atol=1e-3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"architecture": "resnet18", "mean": [NaN]}', "used: mean.0: .* finite"), ("{", "used: Invalid JSON")],
)
def test_a_config_that_cannot_be_used_is_refused_with_the_cause(text, cause):
    Path("config.json").write_text(text)
    with pytest.raises(zoo.ZooError, match=cause):
        read_config(Path("config.json"), "mine")
