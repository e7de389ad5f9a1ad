import numpy as np
import pytest

from tasks import factorize
from tasks.classification.saturating import log_losses
from tasks.conditions.conditions import Occlusion
from tasks.conditions.painting import occlude
from tasks.data.sources import Source, load
from tasks.pipeline import Pipeline


def table(W, train, test):
    pipeline = Pipeline(W, train, np.arange(len(train)), classifier="parts")
    return pipeline.costs(test)


@pytest.mark.parametrize("seed", range(6))
def test_parts_follows_its_formula_for_signed_dead_and_absent_bases(seed):
    rng = np.random.default_rng(seed)
    train, test = (rng.random((count, 5, 7), np.float32) for count in (150, 9))
    W = [None, rng.random((35, 6)), rng.normal(size=(35, 13))][seed % 3]
    weights = np.eye(35)
    if W is not None:
        weights = W / np.abs(W).sum(axis=0)
        W[:, 0] = weights[:, 0] = 0
    known, shown = (images.reshape(-1, 35) @ weights for images in (train, test))
    scale = np.sqrt(known.var(axis=0).mean()) / 8
    expected = np.log1p(((shown[:, None] - known) / scale) ** 2).sum(axis=2)
    assert table(W, train, test) == pytest.approx(expected, rel=1e-4)


def test_huge_differences_and_equal_training_images_give_finite_distances():
    far = log_losses(np.full((1, 4000), 1e30, np.float32), np.zeros((4000, 1), np.float32))
    assert far == pytest.approx(4000 * np.log(1e9))
    flat = np.full((3, 4, 4), 0.5, np.float32)
    assert table(None, flat, flat).tolist() == np.zeros((3, 3)).tolist()


def test_sparse_parts_recognise_hidden_faces_where_dense_ones_do_not(data_dir):
    orl = load(Source("orl"), data_dir)
    train, test = orl.split(0).train, orl.split(0).test
    hidden = occlude(orl.images[test], Occlusion.parse({}), 0).images
    rates = {}
    for s_w in 0.5, 0.9:
        W = factorize(orl.images[train].reshape(len(train), -1).T, "nmfsc", 100, s_w=s_w).W
        pipeline = Pipeline(W, orl.images[train], orl.labels[train], classifier="parts")
        rates[s_w] = np.mean(pipeline.match(hidden).label == orl.labels[test])
    assert rates[0.5] < 0.4
    assert rates[0.9] > 0.9
