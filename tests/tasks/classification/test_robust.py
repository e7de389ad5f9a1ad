import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, shift, uniform_filter

from tasks.classification.robust import scoring
from tasks.classification.robust.detail import Detail
from tasks.classification.robust.kernels import best_in_class, largest, mismatch
from tasks.classification.robust.templates import Templates
from tasks.conditions.conditions import FILLS, Occlusion
from tasks.conditions.painting import occlude
from tasks.data.sources import Source, load
from tasks.images.stacks import Selection
from tasks.pipeline import Pipeline
from tests.yale import only, yale

MOVED = {"shift": 0.1, "rotate": 15, "zoom": 0.15}
HALF_AS_FAR = {name: most / 2 for name, most in MOVED.items()}
LABELS = np.arange(60) % 20


def pictures(seed, shape=(24, 20), noise=0.01, blur=1.5):
    """Three pictures of each of twenty smooth patterns, which are the same for every seed."""
    patterns = gaussian_filter(np.random.default_rng(0).normal(size=(20, *shape)), (0, blur, blur))
    grain = noise * np.random.default_rng([1, seed]).normal(size=(60, *shape))
    return (0.5 + 0.1 * patterns[LABELS] / patterns.std() + grain).clip(0, 1).astype(np.float32)


def match(pipeline, images, name="robust"):
    return pipeline.match(images, name)


def explain(pipeline, images):
    return match(pipeline, images), pipeline.trust(pipeline.batch(images), "robust")


def rate(pipeline, images, name="robust"):
    return np.mean(match(pipeline, images, name).label == LABELS)


def textured(seed, shape=(48, 40), blur=0):
    """The same, where a fine texture alone tells the classes apart, under any smooth lighting."""
    skin = gaussian_filter(np.random.default_rng(2).normal(size=(20, *shape)), (0, blur, blur))
    rng = np.random.default_rng([3, seed])
    light = np.linspace(*rng.uniform(0.3, 0.9, (2, 60, 1)), shape[1], axis=2)
    grain = 0.01 * rng.normal(size=(60, *shape))
    return (light * (1 + 0.03 * skin[LABELS] / skin.std() + grain)).clip(0, 1).astype(np.float32)


def covered(images, **condition):
    return occlude(images, Occlusion.parse(condition), 0).images


@pytest.mark.parametrize("fill", FILLS)
def test_sees_past_any_fill(fill):
    pipeline = Pipeline(None, pictures(0), LABELS)
    assert rate(pipeline, covered(pictures(1), square=0.5, fill=fill)) >= 0.95


@pytest.mark.parametrize("fill", FILLS)
def test_a_strip_of_fine_texture_is_enough(fill):
    pipeline = Pipeline(None, textured(0), LABELS)
    assert rate(pipeline, covered(textured(1), square=0.8, fill=fill)) >= 0.95


@pytest.mark.parametrize("fill", ["noise", "salt_pepper", "black"])
def test_sees_through_speckle(fill):
    train, test = (pictures(seed, (48, 40)) for seed in (0, 1))
    assert rate(Pipeline(None, train, LABELS), covered(test, pixels=0.8, fill=fill)) >= 0.95


def test_the_training_images_say_whether_fine_detail_counts():
    assert Detail.learn(Pipeline(None, textured(0), LABELS).train).decides
    unrelated = np.arange(60) // 3  # These classes share no texture.
    assert Detail.learn(Pipeline(None, textured(0), unrelated).train) is None


@pytest.mark.parametrize("every", [2, 4, 8])
def test_any_share_of_the_training_images_may_be_out_of_line(every):
    train = np.concatenate([textured(0), textured(2)])
    chosen = np.random.default_rng(0).permutation(len(train))[::every]
    train[chosen] = covered(train[chosen], **HALF_AS_FAR)
    assert rate(Pipeline(None, train, np.tile(LABELS, 2)), textured(1)) >= 0.95


def test_detail_need_not_be_as_fine_as_the_pixels():
    train, test = (textured(seed, (96, 80), blur=2.5) for seed in (0, 1))
    assert Detail.learn(Pipeline(None, train, LABELS).train).decides
    assert rate(Pipeline(None, train, LABELS), covered(test, square=0.5, fill="texture")) >= 0.95


def test_the_training_images_say_whether_templates_may_move():
    def jittered(seed):
        steps = np.random.default_rng(seed).choice([0, 2], 60)
        return np.stack(list(map(np.roll, pictures(seed, (32, 32), blur=1), steps)))

    pipeline = Pipeline(None, jittered(0), LABELS)
    assert len(Templates(pipeline.train).offsets) == 5
    assert rate(pipeline, jittered(1)) == 1
    by_place = [np.roll(pictures(0, (32, 32))[0], 2 * (label % 2), 1) for label in range(6)]
    assert len(Templates(Pipeline(None, by_place, np.arange(6) % 2).train).offsets) == 1


def moved(images, *first):
    return occlude(images, Occlusion.parse([*first, MOVED]), 0).images


@pytest.mark.parametrize("first", [[], [{"square": 0.3, "fill": "texture"}]])
def test_recognises_moved_images(first, monkeypatch):
    train, test = pictures(0, (40, 36), blur=1), moved(pictures(1, (40, 36), blur=1), *first)
    pipeline = Pipeline(None, train, LABELS)
    assert rate(pipeline, test) >= 0.95
    monkeypatch.setattr(scoring, "_in_best_poses", lambda *arguments: None)
    assert rate(pipeline, test) < 0.85


def test_recognises_moved_images_through_speckle():
    test = covered(moved(pictures(1, (40, 36))), pixels=0.25, fill="salt_pepper")
    assert rate(Pipeline(None, pictures(0, (40, 36)), LABELS), test) >= 0.9


@pytest.mark.parametrize("count", [20, 21, 40])
def test_fine_detail_serves_classes_of_one_image(count):
    pipeline = Pipeline(None, textured(0)[:count], LABELS[:count])
    assert rate(pipeline, covered(textured(1), square=0.7, fill="texture")) >= 0.95


def test_copies_of_a_training_image_do_not_pass_for_alignment():
    copies = np.tile(pictures(0, (32, 32))[:20], (3, 1, 1))
    assert not Detail.learn(Pipeline(None, copies, LABELS).train).decides


def test_the_training_images_say_whether_a_mirror_image_is_the_same_thing():
    def shown(seed, flips):
        rng, images = np.random.default_rng(seed), pictures(seed, (32, 32), blur=2)
        images = np.stack(list(map(np.roll, images, rng.choice([0, 2], 60))))
        return np.where(flips[:, None, None], images[..., ::-1], images)

    some_classes_turn = (np.arange(60) >= 40) & (LABELS < 10)
    pipeline = Pipeline(None, shown(0, some_classes_turn), LABELS)
    assert rate(pipeline, shown(1, np.ones(60, bool))) >= 0.95

    originals = np.arange(60)[LABELS < 10]  # Now each class is another's mirror image.
    train, test = (shown(seed, np.zeros(60, bool))[originals] for seed in (0, 1))
    labels = np.concatenate([LABELS[originals], 10 + LABELS[originals]])
    pipeline = Pipeline(None, np.concatenate([train, train[..., ::-1]]), labels)
    found = match(pipeline, np.concatenate([test, test[..., ::-1]]))
    np.testing.assert_array_equal(found.label, labels)


def test_colour_decides_between_things_of_one_shape():
    def painted(seed):
        shapes = np.random.default_rng(seed).permutation(pictures(seed))
        hues = np.exp(2j * np.pi * (LABELS[:, None] / 20 + np.arange(3) / 3)).real
        return (shapes[..., None] + 0.2 * hues[:, None, None]).clip(0, 1)

    pipeline = Pipeline(None, painted(0), LABELS)
    assert rate(pipeline, painted(1)) >= 0.9
    assert rate(pipeline, covered(painted(1), square=0.3, fill="texture")) >= 0.9


def test_trust_is_in_the_given_frame_and_the_registered_image_in_the_training_images():
    clean = pictures(1, (48, 48), blur=2)[:20]
    hidden = np.zeros(clean.shape, bool)
    hidden[:, 8:24, 8:24] = True
    test = np.where(hidden, 1, np.roll(clean, (4, 4), axis=(1, 2)))
    pipeline = Pipeline(None, pictures(0, (48, 48), blur=2), LABELS, classifier="robust")
    _, trust = explain(pipeline, test)
    assert trust[:, 20:23, 10:22].mean() < 0.2  # Registration takes the occluder away from here.
    assert trust[:, 28:44, 28:44].mean() > 0.8
    errors = np.abs(pipeline.as_matched(pipeline.batch(test)) - clean)[:, 24:40, 24:40]
    assert np.median(errors.mean(axis=(1, 2))) < 0.02


def test_a_match_does_not_depend_on_the_other_images():
    pipeline, clean = Pipeline(None, textured(0), LABELS), textured(1)[:4]
    test = np.concatenate(
        [clean, moved(clean), covered(clean, square=0.6), covered(clean, pixels=0.7, fill="noise")]
    )
    together = pipeline.costs(test, "robust")
    alone = [pipeline.costs(image[None], "robust")[0] for image in test]
    np.testing.assert_array_equal(alone, together)


def test_a_large_training_set_is_never_copied_whole():
    sizes = []

    class Watched(Selection):
        def __getitem__(self, which):
            images = super().__getitem__(which)
            sizes.append(len(images))
            return images

    images = np.concatenate([textured(seed, (24, 20)) for seed in range(10)])
    rows, labels = np.arange(20, 600), np.tile(LABELS, 10)
    test = covered(textured(10, (24, 20))[:8], pixels=0.3, fill="noise")
    in_place = Pipeline(None, Watched(images[..., None], rows), labels[rows])
    gathered = Pipeline(None, images[rows], labels[rows])
    np.testing.assert_array_equal(match(in_place, test), match(gathered, test))
    assert 0 < max(sizes) < len(rows)


@pytest.mark.parametrize("lit_training", [False, True])
def test_lighting_is_not_taken_for_occlusion(lit_training):
    def lit(images, seed):
        ends = np.random.default_rng(seed).uniform(0.05, 1, (2, len(images), 1))
        return images * np.linspace(*ends, images.shape[2], axis=2)

    pipeline = Pipeline(None, lit(pictures(0), 0) if lit_training else pictures(0), LABELS)
    test = covered(lit(pictures(1), 1))
    assert rate(pipeline, test, "riemannian") < 0.8
    assert rate(pipeline, test) >= 0.95


def test_keeps_up_with_the_riemannian_distance_on_noisy_images():
    train, test = (pictures(seed, noise=0.15, blur=3) for seed in (0, 1))
    pipeline = Pipeline(None, train, LABELS)
    assert rate(pipeline, test) >= rate(pipeline, test, "riemannian") - 0.01


def test_classes_may_differ_in_brightness_alone():
    noise = 0.02 * np.random.default_rng(0).normal(size=(2, 30, 12, 12))
    labels = np.arange(30) % 3
    train, test = 0.2 + 0.3 * labels[:, None, None] + noise
    np.testing.assert_array_equal(labels[match(Pipeline(None, train, labels), test).index], labels)


def test_black_is_treated_like_white():
    train, test = pictures(0), covered(pictures(1))
    found, trust = explain(Pipeline(None, train, LABELS), test)
    negative, negative_trust = explain(Pipeline(None, 1 - train, LABELS), 1 - test)
    np.testing.assert_array_equal(found.index, negative.index)
    assert np.abs(trust - negative_trust).mean() < 1e-3


def test_scales_follow_the_training_images():
    train, test = pictures(0), covered(pictures(1), fill="noise")
    bright, dim = (match(Pipeline(None, train * k, LABELS), test * k) for k in (1, 1 / 16))
    np.testing.assert_array_equal(bright.index, dim.index)
    np.testing.assert_allclose(bright.distance, dim.distance, rtol=1e-2)


@pytest.mark.parametrize("shape", [(24, 20), (70, 50)])
def test_explains_which_pixels_it_discounted(shape):
    clean = pictures(1, shape, blur=3)
    test = covered(clean, square=0.25, fill="white")
    pipeline = Pipeline(None, pictures(0, shape, blur=3), LABELS)
    found, trust = explain(pipeline, test)
    np.testing.assert_array_equal(found, match(pipeline, test))
    assert 0 <= trust.min() <= trust[test != clean].mean() < 0.2
    assert 0.8 < trust[test == clean].mean() <= trust.max() <= 1


def test_explains_which_single_pixels_it_discounted():
    test, hidden = occlude(pictures(1), Occlusion.parse({"pixels": 0.6, "fill": "noise"}), 0)
    _, trust = explain(Pipeline(None, pictures(0), LABELS), test)
    assert trust[hidden].mean() < 0.2 < 0.8 < trust[~hidden].mean()


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (7, 1), (2, 2), (1, 3000), (100, 100)])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_finds_each_lone_image_whatever_its_shape(shape, count):
    images = np.random.default_rng(0).random((count, *shape))
    found = match(Pipeline(None, images, 1000 * np.arange(count) - 7), images)
    np.testing.assert_array_equal(found.index, np.arange(count))
    assert (found.distance >= 0).all()


@pytest.mark.parametrize("level", [0, 0.5])
def test_identical_training_images_tie_to_the_first(level):
    pipeline = Pipeline(np.ones((16, 2)), np.full((70, 4, 4), level), np.arange(70)[::-1])
    test = np.stack([np.zeros((4, 4)), np.eye(4)])
    np.testing.assert_array_equal(match(pipeline, test).index, 0)


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (6, 7)])
def test_mismatch_agrees_with_whole_array_filters(shape):
    rng = np.random.default_rng(0)
    probes, features = rng.random((2, 3, *shape), "f4"), rng.random((9, 3, *shape), "f4")
    chosen = rng.integers(9, size=(2, 5))
    offsets = rng.integers(-2, 3, size=(2, 5, 2))
    wide = np.pad(features, [(0, 0)] * 2 + [(3, 3)] * 2, "edge")
    placed = wide[chosen]
    for at in np.ndindex(2, 5):
        placed[at] = shift(placed[at], (0, *offsets[at]), order=0)
    padded = placed[..., 2:-2, 2:-2]
    shifted = []
    for y, x in np.ndindex(3, 3):
        squares = (probes[:, None] - padded[..., y : y + shape[0], x : x + shape[1]]) ** 2
        total = squares[:, :, 0] + squares[:, :, 1] + np.minimum(squares[:, :, 2], 0.2)
        cost = 0.02 * ((y - 1) ** 2 + (x - 1) ** 2)
        shifted.append(uniform_filter(total, 3, mode="constant", axes=(2, 3)) + cost)
    expected = np.min(shifted, axis=0).reshape(2, 5, -1)
    np.testing.assert_allclose(mismatch(probes, wide, chosen, offsets), expected, rtol=1e-5)


def test_selections_agree_with_a_stable_sort():
    rng = np.random.default_rng(0)
    values, classes = rng.integers(5, size=(4, 30)).astype("f4"), rng.permutation(30) % 7
    order = np.argsort(-values, axis=1, kind="stable")
    np.testing.assert_array_equal(largest(values, 6), order[:, :6])
    firsts = [[row[classes[row] == c][0] for c in range(7)] for row in order]
    np.testing.assert_array_equal(best_in_class(values, classes, 7), firsts)


@pytest.mark.parametrize("name", ["orl", "usps", "cbcl"])
def test_occluded_validation_images_do_nearly_as_well_as_clean_ones(name, data_dir):
    data = load(Source(name), data_dir)
    train, held_out = data.hold_out(data.split(0).train, 0.2, 0)
    images, labels = data.images[train], data.labels[train]
    pipeline = Pipeline(None, images, labels)

    def correct(shown, distance):
        return data.correct(match(pipeline, shown, distance).label, data.labels[held_out]).mean()

    clean = data.images[held_out]
    baseline = correct(clean, "riemannian")
    assert correct(clean, "robust") >= baseline - 0.01
    for fill in FILLS:
        assert correct(covered(clean, fill=fill), "robust") >= baseline - 0.07, fill


@pytest.fixture(scope="module")
def ten_people(data_dir):
    if not (data_dir / "CroppedYale.zip").exists():
        pytest.skip("put CroppedYale.zip in STUDY_DATA")
    data = yale(data_dir)
    return data, *only(data, 10)


def test_moved_training_faces_are_recognised_in_harsh_light(ten_people):
    data, train, tests = ten_people
    train, test = train[::2], tests["subset5"][::3]
    pipeline = Pipeline(None, covered(data.images[train], **HALF_AS_FAR), data.labels[train])
    assert np.mean(match(pipeline, data.images[test]).label == data.labels[test]) >= 0.97


def test_recognises_the_first_ten_people_of_extended_yale_b(ten_people):
    data, train, tests = ten_people
    pipeline = Pipeline(None, data.images[train], data.labels[train])
    for name, condition, least in [
        ("subset5", {"square": 0.3, "fill": "texture"}, 0.96),
        ("subset3", {"square": 0.8, "fill": "texture"}, 0.95),
        ("subset3", {"pixels": 0.9, "fill": "noise"}, 0.9),
    ]:
        found = match(pipeline, covered(data.images[tests[name]], **condition))
        assert np.mean(found.label == data.labels[tests[name]]) >= least, condition
    moved_five = moved(data.images[tests["subset5"][::4]])
    assert np.mean(match(pipeline, moved_five).label == data.labels[tests["subset5"][::4]]) >= 0.9


def test_the_search_for_a_pose_costs_nothing_among_speckled_training_images(data_dir, monkeypatch):
    data = load(Source("orl"), data_dir)
    train, held_out = data.hold_out(data.split(100).train, 0.3, 100)
    images = covered(data.images, pixels=0.15, fill="salt_pepper")
    pipeline = Pipeline(None, images[train], data.labels[train])

    def right():
        return np.sum(match(pipeline, images[held_out]).label == data.labels[held_out])

    searched = right()
    monkeypatch.setattr(scoring, "_in_best_poses", lambda *arguments: None)
    assert searched >= right() - 1
