import numpy as np
import pytest
from benchmarks.redrawing import PAPERS, STYLES, redrawn
from conftest import dataset
from PIL import Image, ImageDraw

import zoo


def test_a_digit_in_mnists_form_keeps_its_pixels(data):
    x = dataset("mnist_fast").test.x[:2000]
    prepared = zoo.prepare("mnist_fast", [Image.fromarray(each[..., 0]) for each in x])
    assert np.mean((prepared == x).all(axis=(1, 2, 3))) > 0.998


@pytest.mark.parametrize("style", STYLES + PAPERS)
def test_a_redrawn_digit_is_brought_to_mnists_form(data, style):
    examples, rng = dataset("mnist_fast").validation.take(slice(40)), np.random.default_rng(0)
    said = zoo.Predictor("mnist_fast").predict([redrawn(x[..., 0], style, rng) for x in examples.x]).argmax(axis=1)
    assert np.sum(said != examples.y) <= 2


def test_blank_paper_is_no_error():
    assert not zoo.prepare("mnist_fast", Image.new("RGB", (50, 70), "white")).any()


def test_a_close_crop_keeps_the_strokes_that_run_from_side_to_side():
    picture = Image.new("L", (100, 140), 255)
    ImageDraw.Draw(picture).line([(0, 3), (99, 3), (40, 139)], 0, 6)
    assert zoo.Predictor("mnist_fast").classify(picture) == ["7"]
