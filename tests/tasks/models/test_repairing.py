from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from tasks import InputError, Model
from tasks.factorization.fitting import factorize
from tasks.pipeline import Pipeline


@pytest.fixture(scope="module")
def patterns():
    """Six smooth patterns of 20 by 20, with ten noisy images of each; and one more, covered."""
    rng = np.random.default_rng(0)
    smooth = gaussian_filter(rng.normal(size=(6, 20, 20)), (0, 1.5, 1.5))
    images = (0.4 + 0.5 * smooth.repeat(10, axis=0) + rng.normal(0, 0.01, (60, 20, 20))).clip(0, 1)
    names = tuple(map(str, range(60)))
    W = factorize(images.reshape(60, -1).T, "pca", r=6).W
    model = Model(Pipeline(W, np.float32(images), np.arange(60) // 10), names[:6], names)
    hidden = np.zeros((1, 20, 20), bool)
    hidden[:, 2:10, 4:14] = True
    return model, np.float32(0.4 + 0.5 * smooth[3:4]), hidden


@pytest.mark.parametrize(
    "changes",
    [{}, {"classifier": "robust"}, {"classifier": "robust", "projection": "robust"}, {"W": None}],
)
def test_it_maps_what_is_hidden_and_repairs_it(patterns, changes):
    model, clean, hidden = patterns
    model = replace(model, pipeline=model.pipeline.replace(**changes))
    covered = np.where(hidden, 1, clean)
    repaired, mapped = model.repair(covered)
    assert np.abs(repaired - clean).mean() < 0.3 * np.abs(covered - clean).mean()
    for found in mapped, model.occlusion_map(covered):
        assert np.mean((found > 0.5) == hidden) > 0.85


def test_masked_pixels_are_filled_in_whatever_they_hold_and_at_any_size(patterns):
    model, clean, hidden = patterns
    impostor = np.where(hidden, 40 * model.images[:1], clean)
    (found,) = model.predict(np.ma.masked_array(impostor, hidden))
    assert (found.label, found.distance < 0.05) == ("3", True)
    assert model.predict([np.ma.masked_invalid(np.where(hidden, np.nan, clean))[0]]) == [found]
    large = np.ma.masked_array(*(np.kron(part, np.ones((1, 3, 2))) for part in (impostor, hidden)))
    assert model.predict(large)[0].label == "3"
    assert (model.repair(large)[1][hidden] == 1).all()
    with pytest.raises(InputError, match="masked all over"):
        model.predict(np.ma.masked_array(clean, True))


def test_repaired_files_get_names_of_their_own_inside_the_folder(patterns, tmp_path):
    model, clean, hidden = patterns
    covered = np.uint8(255 * np.where(hidden, 1, clean)[0])
    paths = [tmp_path / "in" / name for name in ("a/x.png", "a/X.bmp", "a/x-2.png", "a/../y.png")]
    (tmp_path / "in/a").mkdir(parents=True)
    for path in paths:
        Image.fromarray(covered).save(path)
    for _ in range(2):  # Our own files may be replaced.
        written = model.repair_files(paths, tmp_path / "out")
    names = ["a/x.png", "a/X-2.png", "a/x-2-2.png", "y.png"]
    assert written == [[tmp_path / "out" / k / n for k in ("repaired", "hidden")] for n in names]
    for path, expected in zip(written[3], model.repair([covered]), strict=True):
        np.testing.assert_allclose(np.array(Image.open(path)) / 255, expected[0], atol=0.002)


@pytest.mark.parametrize("changes", [{"W": None}, {"projection": "robust"}])
def test_labelling_and_repairing_share_their_work(patterns, tmp_path, monkeypatch, changes):
    model, clean, _ = patterns
    model = replace(model, pipeline=model.pipeline.replace(classifier="robust", **changes))
    assert model.calibration
    Image.fromarray(np.uint8(255 * clean[0])).save(tmp_path / "x.png")
    batches, batch = [], Pipeline.batch
    monkeypatch.setattr(Pipeline, "batch", lambda *given: batches.append(1) or batch(*given))
    model.repair_files([tmp_path / "x.png"], tmp_path / "out")
    assert len(batches) == 1


def test_no_images_give_no_repairs(patterns):
    model, _, _ = patterns
    assert [part.shape for part in (*model.repair([]), model.occlusion_map([]))] == [
        (0, 20, 20)
    ] * 3
