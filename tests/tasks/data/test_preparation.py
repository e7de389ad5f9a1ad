"""Test images change nothing in training images, and a model reads an image as its study did."""

from functools import partial

import numpy as np
import pytest
import tifffile
from PIL import Image
from sklearn.datasets import load_digits

from tasks.data.decoding import decode
from tasks.data.listing import ImageFile
from tasks.data.scale import EIGHT_BITS, of_new_image
from tasks.data.sources import Source, load
from tasks.errors import InputError
from tasks.models.inputs import prepare_each
from tests.tasks.data.make_data import IMAGES, LABELS, from_arrays, lay_out, own

X = np.rint(load_digits().images[:60] * (255 / 16)).astype(np.uint8)
Y = np.arange(60) % 2
COLOURS = np.random.default_rng(1).integers(0, 256, (12, 6, 4, 3), np.uint8)


def by_row(dataset):
    rows = [int(name.strip("].tifpng").replace("[", "/").split("/")[-1]) for name in dataset.names]
    return dataset.images[np.argsort(rows)]


def both_ways(folder, images, **settings):
    """Load them from memory and from files, and check that a model's inputs agree with each."""
    paths = [folder / f"{k % 2}/{k}.tif" for k in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        path.parent.mkdir(exist_ok=True)
        tifffile.imwrite(path, image)
    arrays = load(Source("x", arrays=(list(images), Y), **settings))
    files = load(Source("x", folder, **settings))
    np.testing.assert_array_equal(
        prepare_each(images, (8, 8, 1), arrays.scale, None), by_row(arrays)
    )
    scale_of = partial(of_new_image, trained=files.scale, in_file=True)
    decoded = decode([ImageFile.at(path, "") for path in paths], (8, 8, 1), scale_of)
    np.testing.assert_array_equal(decoded.images, by_row(files))
    np.testing.assert_array_equal(by_row(files), by_row(arrays))
    return by_row(arrays)[..., 0]


@pytest.mark.parametrize("split", [{}, {"train": ("1..20",)}])
@pytest.mark.parametrize("where", [np.s_[59, 0, 0], np.s_[59, :4], np.s_[55:, 3, 3]])
@pytest.mark.parametrize(
    ("clean", "stray"),
    [
        (X / 255, 3),
        (X / 255, 1.2),
        (X / 255, -1),
        (X / 255, -9999),
        (X / 127.5 - 1, 40),
        (X / 2.55, 1000),
        (X.astype(np.int16), -9999),
        (X * np.uint16(16), 65535),
    ],
)
def test_stray_pixels_change_no_other_pixel(clean, stray, where, split):
    spoilt, others = clean.copy(), np.ones(clean.shape, bool)
    spoilt[where], others[where] = stray, False
    before, after = (load(Source("x", arrays=(x, Y), **split)) for x in (clean, spoilt))
    np.testing.assert_array_equal(by_row(after)[others], by_row(before)[others])
    np.testing.assert_array_equal(prepare_each(spoilt, (8, 8, 1), after.scale, None), by_row(after))
    assert "which are clipped: x[5" in after.remarks[0]


@pytest.mark.parametrize(("clean", "stray"), [(X / 255, 3), (X / 255, -1), (np.int16(X), -9999)])
def test_a_stray_pixel_in_every_image_is_asked_about(clean, stray):
    spoilt = clean.copy()
    spoilt[:, 0, 0] = stray
    with pytest.raises(InputError, match=r"scale: \[black, white\]"):
        from_arrays(spoilt, Y)


DEPTHS = [
    X,
    X * np.uint16(257),
    np.rint(X * (4095 / 255)).astype(np.uint16),
    X / 255,
    np.float32(X),
]


@pytest.mark.parametrize("split", [{}, {"train": ("1..20",)}])
@pytest.mark.parametrize("pair", [(0, 1), (0, 2), (2, 0), (0, 3), (3, 0), (2, 3), (1, 4), (4, 1)])
def test_each_type_of_number_is_read_on_its_own_scale(tmp_path, pair, split):
    images = [*DEPTHS[pair[0]][:40], *DEPTHS[pair[1]][40:]]
    np.testing.assert_allclose(both_ways(tmp_path, images, **split), X / 255, atol=2e-4)


@pytest.mark.parametrize("dark", [X[59] / 300, X[59] / 255, X[59] // 200])
def test_a_nearly_black_float_frame_stays_nearly_black(tmp_path, dark):
    images = np.float32([*X[:59], dark])
    np.testing.assert_allclose(
        both_ways(tmp_path, images, train=("1..20",)), images / 255, atol=1e-5
    )


def test_a_deeper_test_image_does_not_take_a_stated_scale_from_the_training_images(tmp_path):
    images = [*X[:59], np.float32(X[59])]
    read = both_ways(tmp_path, images, train=("1..20",), scale=(0, 510))
    np.testing.assert_allclose(read, X / 510, atol=1e-5)


def test_a_model_of_whole_numbers_in_floats_still_takes_fractions():
    dataset = from_arrays(np.float64(X), Y)
    new = prepare_each(X / 255, (8, 8, 1), dataset.scale, None)
    np.testing.assert_array_equal(new, by_row(dataset))


def test_test_images_that_would_all_be_black_are_asked_about():
    with pytest.raises(InputError, match=r"its test images only to 0\.9.*; save them alike"):
        load(Source("x", arrays=(np.float64([*X[:40], *X[40:] / 255]), Y), train=("1..20",)))


def test_colour_is_kept_in_files_and_arrays_and_grey_among_it_fills_each_channel(tmp_path):
    images = [*IMAGES[:3], *COLOURS[3:]]
    files = own(lay_out(tmp_path, lambda k, c: f"{c}/{k}.png", images))
    expected = np.float32([*IMAGES[:3, ..., None].repeat(3, axis=3), *COLOURS[3:]]) / 255
    np.testing.assert_array_equal(by_row(files), expected)
    np.testing.assert_array_equal(prepare_each(images, (6, 4, 3), EIGHT_BITS, None), expected)
    assert files.digest == from_arrays(images, LABELS).digest
    small = by_row(own(tmp_path, size=(3, 4)))[5]
    resized = Image.fromarray(COLOURS[5]).resize((3, 4), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(small * 255, resized, atol=1.01)


def test_test_images_decide_neither_the_size_nor_the_channels(tmp_path):
    images = [*IMAGES[:3], *COLOURS[3:].repeat(2, axis=1)]
    lay_out(tmp_path, lambda k, c: f"{c}/{k}.png", images)
    greys = [np.asarray(Image.fromarray(image).convert("L")) for image in images]
    expected = load(Source("x", arrays=(greys, LABELS), train=("1..1",)))
    assert expected.images.shape == (12, 6, 4, 1)
    assert own(tmp_path, train=("1..1",)).digest == expected.digest
    assert load(Source("x", arrays=(images, LABELS), train=("1..1",))).digest == expected.digest


@pytest.mark.parametrize("form", [lambda x: x, list, lambda x: x.reshape(12, 24)])
def test_a_mask_is_kept_and_what_is_under_it_counts_for_nothing(form):
    mask = np.zeros(IMAGES.shape, bool)
    mask[4, :2] = True
    flat = {"stored_size": (4, 6)} if np.ndim(form(mask)) == 2 else {}
    masked = (np.ma.masked_array(np.where(mask, under, IMAGES), mask) for under in (np.nan, 1e9))
    dataset, other = (load(Source("x", arrays=(form(x), LABELS), **flat)) for x in masked)
    np.testing.assert_array_equal(by_row(dataset)[..., 0], IMAGES * ~mask / np.float32(255))
    np.testing.assert_array_equal(dataset.hidden[dataset.names.index("x[4]")], mask[4])
    assert dataset.digest == other.digest != from_arrays(IMAGES * ~mask, LABELS).digest
    assert "masked pixels: 8, in 1 of the images" in dataset.summary()
