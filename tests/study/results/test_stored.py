"""What is read back of one trial follows the order in which the user gave the images."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score

import study
from tasks import InputError

RNG = np.random.default_rng(0)
LABELS = RNG.permutation(np.arange(48) % 3)
IMAGES = np.uint8(200 * RNG.random((3, 6, 6))[LABELS] + 55 * RNG.random((48, 6, 6)))


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("study.api.publishing.write_report", lambda *arguments, **options: None)
    np.savez("data.npz", images=IMAGES, labels=LABELS)

    def run(test_share, **config):
        config |= {"dataset": {"path": "data.npz", "test_share": test_share}}
        results = study.run({"algorithm": "nmf", "r": 3} | config, workers=0, quiet=True)
        return results, results.table["trial"][0]

    return run


def test_a_clustering_gives_h_and_its_clusters_in_the_users_order(run):
    results, trial = run(0)
    clusters = KMeans(3, n_init=10, random_state=0).fit_predict(results.fit(trial).H.T)
    assert normalized_mutual_info_score(LABELS, clusters) == pytest.approx(1)
    training, predictions = results.training(trial), results.predictions(trial)
    assert training.names.tolist() == [f"data.npz[{row}]" for row in range(48)]
    assert training.labels.tolist() == LABELS.astype(str).tolist()
    assert predictions["image"].tolist() == training.names.tolist()
    assert predictions["label"].tolist() == training.labels.tolist()
    assert normalized_mutual_info_score(LABELS, predictions["cluster"]) == pytest.approx(1)


def test_h_the_trust_and_the_images_of_a_split_share_one_order(run):
    results, trial = run(0.25, loss="masked", train_occlusion="occluded")
    fit, training = results.fit(trial), results.training(trial)
    rows = [int(name.removeprefix("data.npz[")[:-1]) for name in training.names]
    assert (len(rows), rows) == (36, sorted(rows))
    np.testing.assert_array_equal(fit.trust.T.reshape(-1, 6, 6), training.trust)
    np.testing.assert_allclose(training.damaged, training.trust * IMAGES[rows] / 255, atol=1e-6)
    for rebuilt in training.repaired, (fit.W @ fit.H).T.reshape(-1, 6, 6):
        assert np.abs(rebuilt - IMAGES[rows] / 255).mean() < 0.07


def test_a_trial_that_labelled_nothing_says_so(run):
    results, trial = run(0, measures="holdout_error")
    with pytest.raises(InputError, match="no predictions; add a measure such as nmi"):
        results.predictions(trial)
