import numpy as np
import pytest

from tasks.occlusions.conditions import Occlusion
from tasks.occlusions.fills import FILLS
from tasks.occlusions.painting import occlude

UNTOUCHED = -1


def condition(**mapping):
    return Occlusion.parse(mapping)


def painted(occlusion, shape=(400, 58, 46), seed=0):
    return occlude(np.broadcast_to(np.float32(UNTOUCHED), shape), occlusion, seed).images


def test_a_rectangle_lies_inside_with_sides_in_range_and_reaches_every_edge():
    hidden = painted(condition(rectangles=1, side=(0.2, 0.5)), (400, 50, 30)) != UNTOUCHED
    rows, columns = hidden.any(axis=2), hidden.any(axis=1)
    heights, widths = rows.sum(axis=1), columns.sum(axis=1)
    np.testing.assert_array_equal(hidden.sum(axis=(1, 2)), heights * widths)
    assert (heights.min(), heights.max(), widths.min(), widths.max()) == (10, 25, 6, 15)
    assert rows.any(axis=0).all()
    assert columns.any(axis=0).all()


def test_the_default_covers_about_a_sixth():
    assert (painted(condition()) == 0).mean() == pytest.approx(0.17, abs=0.01)


@pytest.mark.parametrize("shape", [(58, 46), (16, 16), (20, 100)])
@pytest.mark.parametrize("share", [0, 0.1, 0.3, 0.6, 1])
def test_a_square_covers_its_share(shape, share):
    covered = (painted(condition(square=share), (20, *shape)) == 0).mean(axis=(1, 2))
    np.testing.assert_allclose(covered, share, atol=0.02)


def test_a_band_hides_the_same_rows_of_every_image():
    expected = np.full((3, 10, 4), UNTOUCHED)
    expected[:, 6:9] = 1
    np.testing.assert_array_equal(
        painted(condition(band=(0.6, 0.9), fill="white"), (3, 10, 4)), expected
    )


@pytest.mark.parametrize("fill", FILLS)
def test_the_seed_alone_places_the_rectangles(fill):
    images = painted(condition(fill=fill), seed=(3, 1))
    assert images.dtype == np.float32
    np.testing.assert_array_equal(images, painted(condition(fill=fill), seed=(3, 1)))
    np.testing.assert_array_equal(images >= 0, painted(condition(), seed=(3, 1)) == 0)
    assert not np.array_equal(images >= 0, painted(condition(), seed=(3, 2)) == 0)


@pytest.mark.parametrize(("fill", "low", "high"), [("noise", -0.05, 0.05), ("texture", 0.5, 1)])
def test_noise_is_independent_from_pixel_to_pixel_and_texture_is_not(fill, low, high):
    images = painted(condition(square=1, fill=fill), (20, 30, 30))
    assert 0 <= images.min() < images.max() <= 1
    assert not np.array_equal(images[0], images[1])
    assert low < np.corrcoef(images[:, 1:].ravel(), images[:, :-1].ravel())[0, 1] < high


@pytest.mark.parametrize("shape", [(0, 5, 5), (2, 1, 1), (2, 1, 9)])
@pytest.mark.parametrize("where", [{}, {"square": 0.6}, {"band": (0.9, 1)}])
def test_even_the_smallest_image_is_occluded(shape, where):
    images = painted(condition(fill="texture", **where), shape)
    assert images.shape == shape
    assert (images >= 0).any(axis=(1, 2)).all()
