import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, stats

from tasks.conditions.conditions import FILLS, Occlusion
from tasks.conditions.painting import occlude
from tasks.errors import InputError
from tasks.methods.plugins import Plugin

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


@pytest.mark.parametrize(
    ("where", "hidden"),
    [({}, 3763), ({"square": 0.3}, 9360), ({"band": (0.6, 0.9)}, 10764)],
)
def test_a_seed_hides_the_pixels_that_it_hid_in_stored_studies(where, hidden):
    mask = occlude(np.ones((2, 10, 12)), condition(**where), (3, 1)).hidden
    assert np.flatnonzero(mask).sum() == hidden


def test_random_pixels_cover_their_share_exactly_and_grow_with_it():
    images = np.full((200, 10, 7), 0.5)
    fewer, more = (occlude(images, condition(pixels=s, fill="salt_pepper"), 0) for s in (0.3, 0.7))
    assert set(fewer.hidden.sum(axis=(1, 2))) == {21}
    assert more.hidden[fewer.hidden].all()
    np.testing.assert_allclose(more.hidden.mean(axis=0), 0.7, atol=0.12)
    np.testing.assert_array_equal(more.images != 0.5, more.hidden)
    assert set(more.images[more.hidden]) == {0, 1}
    assert more.images[more.hidden].mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("where", [{"square": 0.3}, {"square": 1}, {"band": (0.2, 0.5)}])
def test_the_whole_picture_is_scaled_into_the_block(tmp_path, where):
    picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(30, 50), dtype=np.uint8))
    picture.save(tmp_path / "mine.png")
    occlusion = Occlusion.parse({**where, "fill": "mine.png"}, tmp_path)
    for image, hidden in zip(*occlude(np.zeros((5, 24, 21)), occlusion, 0), strict=True):
        size = hidden.any(axis=0).sum(), hidden.any(axis=1).sum()
        expected = np.array(picture.resize(size, Image.Resampling.BILINEAR)) / 255
        np.testing.assert_allclose(image[hidden], expected.ravel(), atol=1e-6)
        assert not image[~hidden].any()


PLUGIN = Plugin(
    "mine.py",
    b"""
import numpy as np
from tasks import Choice, Number, occlusion

@occlusion("bright", share=Number(0, 1), order=Choice(["high", "low"]))
def bright(images, rng, share, order):
    return images > 1 - share if order == "high" else images < share

roll = occlusion("roll")(lambda images, rng: np.roll(images, rng.integers(1, 50), axis=2))
dim = occlusion("dim")(lambda images, rng: images / 2)
glare = occlusion("glare")(lambda images, rng: images * 2)
flat = occlusion("flat")(lambda images, rng: images.ravel() > 0)
numbers = occlusion("numbers")(lambda images, rng: np.ones(images.shape, int))
""",
)


def own(mapping):
    occlusion = Occlusion.parse(mapping, plugins=(PLUGIN,))
    return occlusion, *occlude(np.float32([[[0, 0.25, 1]]]), occlusion, 0, (PLUGIN,))


def test_a_plugin_gives_a_mask_or_the_changed_images():
    occlusion, images, _ = own({"bright": "0.3", "order": "low", "fill": "gray"})
    assert images.tolist() == [[[0.5, 0.5, 1]]]
    assert occlusion.level == 0.3
    assert occlusion.describe() == "bright, share=0.3, order=low, filled with gray"
    _, images, hidden = own({"dim": None})
    assert (images.tolist(), hidden.tolist()) == ([[[0, 0.125, 0.5]]], [[[False, True, True]]])


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({"glare": None}, "'glare' returned pixels outside 0 to 1"),
        ({"flat": None}, r"boolean mask .* not bool of shape \(3,\)"),
        ({"numbers": None}, "boolean mask .* not int64"),
        ({"dim": "0.5"}, "dim takes no value"),
        ({"square": 0.2, "order": "low"}, "square takes fill, square, not order"),
    ],
)
def test_a_faulty_plugin_or_its_misuse_is_named(mapping, message):
    with pytest.raises(InputError, match=message):
        own(mapping)


def test_on_colour_a_plugin_masks_by_the_grey_and_changes_each_channel_alike():
    images = np.random.default_rng(0).random((2, 3, 50, 3), np.float32)
    bright, roll = (
        Occlusion.parse(m, plugins=(PLUGIN,)) for m in ({"bright": 0.4}, {"roll": None})
    )
    hidden = occlude(images, bright, 0, (PLUGIN,)).hidden
    np.testing.assert_array_equal(hidden, images @ [0.299, 0.587, 0.114] > 0.6)
    steps = np.random.default_rng(5).integers(1, 50)
    rolled = occlude(images, roll, 5, (PLUGIN,)).images
    np.testing.assert_array_equal(rolled, np.roll(images, steps, axis=2))


@pytest.mark.parametrize("fill", FILLS)
def test_the_grey_of_a_covered_colour_image_is_the_covered_grey_image(fill):
    images, luma = np.random.default_rng(0).random((4, 20, 16, 3)), [0.299, 0.587, 0.114]
    colour, grey = (occlude(x, condition(fill=fill), 1) for x in (images, images @ luma))
    np.testing.assert_array_equal(colour.hidden, grey.hidden)
    np.testing.assert_allclose(colour.images @ luma, grey.images, atol=0.01)
    assert np.ptp(colour.images[colour.hidden], axis=1).any() == (fill == "texture")


@pytest.mark.parametrize(("name", "law"), [("gaussian", stats.norm), ("laplace", stats.laplace)])
def test_noise_follows_its_law_is_clipped_and_hides_nothing(name, law):
    noisy, hidden = occlude(np.full((5, 30, 30, 3), 0.5), condition(**{name: 0.03}), 0)
    assert stats.kstest(noisy.ravel(), law(0.5, 0.03).cdf).pvalue > 0.01
    assert (noisy.dtype, hidden.shape, hidden.any()) == (np.float32, (5, 30, 30), False)
    loud = occlude(noisy, condition(**{name: 1}), 0).images
    assert (loud.min(), loud.max()) == (0, 1)


@pytest.mark.parametrize("shape", [(6, 17, 12, 3), (3, 1, 5, 1)])
def test_a_move_is_scipy_s_affine_transform_with_reflection(shape):
    images = np.random.default_rng(1).random(shape, np.float32)
    moved, hidden = occlude(images, condition(shift=0.4, rotate=60, zoom=0.5), 7)
    assert not hidden.any()
    centre = (np.array(shape[1:3]) - 1) / 2
    draws = np.random.default_rng(7).uniform(-1, 1, (len(images), 4))
    for image, found, draw in zip(images, moved, draws, strict=True):
        cos, sin = np.cos(np.radians(60 * draw[2])), np.sin(np.radians(60 * draw[2]))
        back = np.array([[cos, -sin], [sin, cos]]) / 1.5 ** draw[3]
        offset = centre - back @ (centre + 0.4 * draw[:2] * shape[1:3])
        for c in range(shape[3]):
            expected = ndimage.affine_transform(
                image[..., c], back, offset, order=1, mode="reflect"
            )
            np.testing.assert_allclose(found[..., c], expected, atol=1e-5)


def test_what_was_hidden_moves_with_the_image_whatever_its_fill():
    black, move = np.zeros((20, 30, 24)), {"shift": 0.1, "rotate": 15, "zoom": 0.15}
    white, noise = (
        occlude(black, Occlusion.parse([{"square": 0.3, "fill": fill}, move]), 0)
        for fill in ("white", "noise")
    )
    np.testing.assert_array_equal(white.hidden, white.images >= 0.5)
    np.testing.assert_array_equal(white.hidden, noise.hidden)
    assert (white.hidden != occlude(black, condition(square=0.3), 0).hidden).any(axis=(1, 2)).all()


def test_a_colour_picture_fills_colour_images_in_colour_and_grey_ones_in_grey(tmp_path):
    Image.new("RGB", (5, 4), (255, 0, 51)).save(tmp_path / "red.png")
    parsed = Occlusion.parse({"square": 1, "fill": "red.png"}, tmp_path)
    restored = Occlusion.restore(parsed.spec(), parsed.files())
    assert painted(restored, (1, 2, 2, 3))[0, 0, 0] == pytest.approx([1, 0, 0.2])
    assert painted(restored, (1, 2, 2, 1)) == pytest.approx(0.299 + 0.114 * 0.2, abs=0.002)
