from functools import partial
from itertools import permutations

import numpy as np
import pytest
from sklearn import metrics

from tasks.classification.clustering import cluster
from tasks.methods import catalogue


def best_assignment(truth, labels):
    return max(np.mean(np.array(names)[labels] == truth) for names in permutations(range(5)))


REFERENCES = {
    "balanced": metrics.balanced_accuracy_score,
    "macro_f1": lambda truth, labels: metrics.f1_score(truth, labels, average="macro"),
    "nmi": metrics.normalized_mutual_info_score,
    "nmi_max": partial(metrics.normalized_mutual_info_score, average_method="max"),
    "cluster_accuracy": best_assignment,
    "purity": lambda truth, labels: np.mean(
        [np.bincount(truth[labels == label]).max() / np.sum(labels == label) for label in labels]
    ),
}


@pytest.mark.filterwarnings("ignore::UserWarning")  # scikit-learn remarks on absent classes.
@pytest.mark.parametrize("name", REFERENCES)
def test_a_measure_equals_its_reference_with_few_classes_or_absent_ones(name):
    rng, measure = np.random.default_rng(0), catalogue.measures()[name]
    for _ in range(60):
        count = rng.choice([1, 2, 7, 50])
        truth, labels = (rng.choice(rng.choice(5, rng.integers(1, 7)), count) for _ in range(2))
        labels = np.where(rng.random(count) < rng.random(), truth, labels)
        assert measure(truth, labels) == pytest.approx(REFERENCES[name](truth, labels))


def test_clusters_that_lie_apart_are_found_and_only_those_measures_use_them():
    rng, truth = np.random.default_rng(0), np.arange(120) % 12
    codes = 10 * rng.normal(size=(12, 6))[truth] + rng.normal(size=(120, 6))
    found = cluster(codes, 12, rng)
    rates = {n: m(truth, found) for n, m in catalogue.measures().items() if m.clusters}
    assert rates == pytest.approx({"cluster_accuracy": 1, "nmi": 1, "nmi_max": 1, "purity": 1})


@pytest.mark.filterwarnings("error")
def test_clustering_is_seeded_and_takes_too_few_or_equal_codes():
    codes = np.random.default_rng(0).random((40, 5))
    first, again, other = (cluster(codes, 8, np.random.default_rng(seed)) for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()
    assert sorted(cluster(codes[:3], 8, np.random.default_rng(0))) == [0, 1, 2]
    assert len(set(cluster(np.ones((9, 2)), 3, np.random.default_rng(0)))) == 1
