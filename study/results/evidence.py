"""Fetch from the store what the report shows beside the rates."""

from collections.abc import Mapping, Sequence

import numpy as np

from dashboards.results import Explanation, Toy
from study.tracking.records import CURVE, Manifest, Record
from study.tracking.store import Store
from tasks import artifacts
from tasks.factorization.fitting import factorize
from tasks.occlusions.conditions import Occlusion
from tasks.recognition.explanation import explain
from tasks.recognition.recognizer import Recognizer
from tasks.trial import conditions

SAMPLES, EXPLAINED = 8, 6


def stored_basis(store: Store, record: Record) -> np.ndarray | None:
    """Return a trial's W, or None for raw pixels."""
    return store.artifact(record, artifacts.BASIS, np.load) if "r" in record.axes else None


def stored_details(store: Store, record: Record) -> artifacts.Details:
    return store.artifact(record, artifacts.DETAILS, artifacts.Details.read)


class StoredEvidence:
    """The `dashboards.results.Evidence` of a stored study."""

    def __init__(
        self,
        store: Store,
        manifest: Manifest,
        occlusions: Mapping[str, Occlusion],
        records: Sequence[Record],
    ) -> None:
        self._store, self._manifest, self._occlusions = store, manifest, occlusions
        self._records = {record.id: record for record in records}
        self._seed = records[0].axes["seed"] if records else 0

    def curve(self, trial: str) -> tuple[np.ndarray, np.ndarray]:
        history = self._store.history(self._records[trial], CURVE)
        return np.array(list(history)), np.array(list(history.values()))

    def basis(self, trial: str) -> np.ndarray | None:
        record = self._records[trial]
        W = stored_basis(self._store, record)
        return None if W is None else W.T.reshape(-1, *self._store.dataset(record.data).shape)

    def hits(self, trial: str) -> Mapping[str, np.ndarray]:
        return stored_details(self._store, self._records[trial]).hits

    def samples(self, dataset: str) -> Mapping[str, np.ndarray]:
        data = self._store.dataset(self._manifest.datasets[dataset])
        test = data.split(self._seed).test
        return conditions(
            data.images[test[_spread(len(test), SAMPLES)]], self._occlusions, self._seed
        )

    def explanations(self, trial: str) -> list[Explanation]:
        record = self._records[trial]
        data, details = self._store.dataset(record.data), stored_details(self._store, record)
        images, labels = data.images[details.train], data.labels[details.train]
        W = stored_basis(self._store, record)
        recognizer = Recognizer(
            W, images, labels, projection=record.axes["projection"], H=details.H
        )
        test = data.split(record.axes["seed"]).test
        names = list(self._occlusions) or ["clean"]
        explained = []
        for k, position in enumerate(_spread(len(test), EXPLAINED)):
            name = names[k % len(names)]
            only = {name: self._occlusions[name]} if self._occlusions else {}
            image = conditions(data.images[test[[position]]], only, record.axes["seed"] + k)[name]
            matches, trust = explain(recognizer, image)
            right = data.correct(labels[matches.index], data.labels[test[position]]).item()
            explained.append(Explanation(name, image[0], trust[0], images[matches.index[0]], right))
        return explained


def toy() -> Toy:
    """Factorize two clusters in three dimensions at r = 2, as the paper's figure 1 does."""
    rng = np.random.default_rng(0)
    cluster = np.repeat([0, 1], 20)
    centres = np.array([[0.75, 0.25, 0.45], [0.25, 0.75, 0.55]])
    V = (centres[cluster] + rng.normal(0, 0.08, (len(cluster), 3))).clip(0, 1).T
    fit = factorize(V, "nmfsc", r=2, s_w=0.5, s_h=0.3)
    return Toy(V, fit.W, fit.H, cluster)


def _spread(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).astype(int)
