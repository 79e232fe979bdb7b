import colorsys

import numpy as np
import pytest
from conftest import trained
from scipy import ndimage

from zoo.config.fit import Augment
from zoo.engine.augment import Augmenter

IMAGE = np.random.default_rng(0).integers(60, 190, (9, 9, 3)).astype("uint8")


def augmented(image=IMAGE, count=200, **settings):
    augmenter = Augmenter(Augment(**settings), image.shape, 255, (0,))
    return np.asarray(augmenter.apply(np.repeat(image[None], count, axis=0), augmenter.draw(0, count)))


def variety(images):
    return {np.round(image).astype("uint8").tobytes() for image in images}


def test_shifts_are_all_the_whole_pixel_moves():
    moves = [ndimage.shift(IMAGE, (y, x, 0), order=0, mode="nearest") for y in (-1, 0, 1) for x in (-1, 0, 1)]
    assert variety(augmented(shift=1)) == variety(moves)


@pytest.mark.parametrize("resampling", [{}, {"rotate": 1e-6}])
def test_flips_and_transposes_are_numpys(resampling):
    assert variety(augmented(flip=True, **resampling)) == variety([IMAGE, IMAGE[:, ::-1]])
    assert variety(augmented(flip="vertical", **resampling)) == variety([IMAGE, IMAGE[::-1]])
    assert variety(augmented(transpose=True, **resampling)) == variety([IMAGE, IMAGE.transpose(1, 0, 2)])


def spots(**settings):
    """Where a dot 10 pixels right of the centre lands, as a complex number."""
    dot = np.zeros((41, 61, 1), "uint8")
    dot[20, 40] = 255
    return np.array(
        [complex(*(np.array(ndimage.center_of_mass(each))[1::-1] - (30, 20))) for each in augmented(dot, **settings)]
    )


def test_rotation_zoom_and_crop_keep_to_their_ranges():
    turned, zoomed = spots(rotate=30), spots(zoom=0.2)
    assert np.abs(turned) == pytest.approx(10, abs=0.2) and 28 < np.abs(np.angle(turned, deg=True)).max() < 31
    assert (zoomed.real.min(), zoomed.real.max()) == pytest.approx((8, 12), abs=0.3)
    ramp = np.tile(np.arange(0, 200, 10, dtype="uint8")[None, :, None], (20, 1, 1))
    spans = np.ptp(augmented(ramp, crop=0.5), axis=(1, 2, 3))
    assert (spans.min(), spans.max()) == pytest.approx((95, 190), abs=3)


def test_brightness_moves_the_mean_and_contrast_the_spread():
    assert np.abs(augmented(brightness=0.2).mean(axis=(1, 2, 3)) - IMAGE.mean()).max() == pytest.approx(51, abs=2)
    contrasted = augmented(contrast=0.5)
    assert contrasted.mean(axis=(1, 2, 3)) == pytest.approx(IMAGE.mean(), abs=0.01)
    assert (contrasted.std(axis=(1, 2, 3)) / IMAGE.std()).max() == pytest.approx(1.5, abs=0.02)


def test_hue_and_saturation_change_only_themselves():
    colour = np.full((2, 2, 3), (150, 110, 90), "uint8")
    before = colorsys.rgb_to_yiq(*colour[0, 0])
    for settings in ({"hue": 0.1}, {"saturation": 0.5}):
        after = np.array([colorsys.rgb_to_yiq(*each[0, 0]) for each in augmented(colour, **settings)])
        change = (after[:, 1] + 1j * after[:, 2]) / complex(*before[1:])
        assert after[:, 0] == pytest.approx(before[0], abs=0.5)
        assert np.abs(np.angle(change)).max() / (2 * np.pi) == pytest.approx(settings.get("hue", 0), abs=0.005)
        assert np.abs(np.abs(change) - 1).max() == pytest.approx(settings.get("saturation", 0), abs=0.02)


def test_augmentation_changes_training_but_never_the_saved_model():
    everything = dict.fromkeys(("shift", "zoom", "crop", "erase", "brightness", "contrast", "hue"), 0.1)
    settings = {"model__builder": "mlp", "fit__epochs": 1}
    plain = trained(**settings, fit__augment=False).model
    varied = trained(**settings, fit__augment=everything | {"flip": True, "transpose": True}).model
    assert [layer.name for layer in plain.layers] == [layer.name for layer in varied.layers]
    assert not np.allclose(plain.get_weights()[0], varied.get_weights()[0], atol=1e-3)
