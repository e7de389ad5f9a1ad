"""The results of one launch, as users get them from `study.run` and `study.load`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from study.results import tabulation
from study.results.comparing import Comparison
from study.results.evidence import StoredLabels
from study.results.judge import Judge
from study.results.landscape import Landscape
from study.results.ranked import DISTANCE, Ranked
from study.results.stored import Repairs, StoredTrial
from study.results.verdict import Verdict
from study.tracking import format_1
from study.tracking.records import Launch, Record, Unavailable
from study.tracking.store import Store
from tasks import names
from tasks.data.dataset import Dataset
from tasks.errors import InputError, unknown
from tasks.factorization.fit import Fit
from tasks.feature_extraction.grey import grey
from tasks.methods.plugins import Plugin
from tasks.models.model import Model
from tasks.trial.artifacts import Labelled

if TYPE_CHECKING:
    import optuna

_TRIALS_IN_MEMORY = 64


class Results:
    """What one launch of a study found, whether it has finished or not.

    `study.run` and `study.load` return this. Other launches in the store have no bearing on it.

    Attributes
    ----------
    name : str
        The study's name.
    table : pandas.DataFrame
        `results.csv`: a row for each trial that has ended, with that trial's own values.
    planned, missing : int
        How many trials the launch has, and how many of them have not ended.
    datasets, conditions : dict
        Facts about each dataset and each test condition, by its name.
    distances, measures : tuple of str
        The distances and classifiers, and the measures. The recognition rate is `rr`.

    Examples
    --------
    >>> results.name, results.missing, results.failed
    ('mine', 0, 0)
    >>> results.table[["algorithm", "r", "s_w"]].head(3)
      algorithm   r  s_w
    0       nmf   8  NaN
    1       nmf  16  NaN
    2     nmfsc   8  0.3
    """

    def __init__(
        self,
        store: Store,
        launch: Launch,
        stored: Mapping[str, Record],
        plugins: tuple[Plugin, ...] = (),
    ) -> None:
        self.name, self.planned = store.name, launch.planned
        self.conditions, self.datasets = launch.conditions, launch.datasets
        self.distances = tuple(launch.distances)

        # The rest is for the report and the commands, which put their questions to `judge`.
        self.store, self.launch, self.plugins = store, launch, plugins
        self.report, self.objective, self.searched = launch.report, launch.objective, launch.cells
        self.records, self.missing = _ended_trials(store, launch, stored)
        records = list(self.records.values())
        self.settings = tabulation.settings(launch, records)
        self.axes = ("algorithm", "solver", "r", "s_w", "s_h", *tabulation.further_axes(records))
        evidence = StoredLabels(launch, records, self._labels, plugins)
        self.judge = Judge(self.name, evidence, self.records, self.settings, self.missing)
        self.stored = lru_cache(_TRIALS_IN_MEMORY)(self._read)

        self.measures = self.judge.measures
        self.table = tabulation.wide(launch, records)

    def __repr__(self) -> str:
        counts = f"{len(self.table)} of {self.planned} trials, {self.failed} failed"
        return f"<Results of {self.name}, launch {self.launch.id}: {counts}>"

    @property
    def failed(self) -> int:
        """How many trials failed."""
        return int((self.table["status"] == names.FAILED).sum())

    @cached_property
    def trials(self) -> pd.DataFrame:
        """`table` without its rates, and with each trial's `setting`, which its seeds share."""
        trials = self.table.drop(columns=[metric.name for metric in self.launch.metrics()])
        return trials.assign(setting=[names.describe(axes, 10) for axes in self.settings.values()])

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each value: trial, side (test or val), measure, condition, distance, value."""
        return tabulation.long(self.launch, self.table)

    def verdict(
        self,
        dataset: str | None = None,
        condition: str | None = None,
        *,
        measure: str | None = None,
        distance: str | None = None,
        **problem: Any,
    ) -> Verdict:
        """Return the winner, the best factorization, and which of their leads are real.

        Parameters
        ----------
        dataset : str, optional
            It is needed only where the study has several.
        condition, measure : str, optional
            What the methods are judged by. By default, the objective's.
        distance : str, optional
            Let only the settings with this distance or classifier compete.
        **problem
            A value of `train_occlusion`, `classes` or `labelled`. By default, the config's first.

        Returns
        -------
        Verdict

        Examples
        --------
        >>> verdict = results.verdict()
        >>> [lead.second.chosen["algorithm"] for lead in verdict.baselines]
        ['pixels']
        """
        among = self.judge.contest(dataset, condition, measure, distance, problem)
        return self.judge.verdict(among)

    def winner(
        self,
        dataset: str | None = None,
        condition: str | None = None,
        distance: str | None = None,
        *,
        measure: str | None = None,
        **problem: Any,
    ) -> Ranked:
        """Return the best method, as the terminal, the report and `export` name it.

        It is the first of the `ranking`. Its `value` also allows for its having been picked among
        the rows, so where rows nearly tie it differs a little from its row's.

        Parameters
        ----------
        dataset, condition, distance, measure, **problem
            As for `verdict`.

        Returns
        -------
        Ranked

        Examples
        --------
        >>> winner = results.winner(condition="clean")
        >>> winner.value > 0.9
        True
        """
        found = self.verdict(dataset, condition, measure=measure, distance=distance, **problem)
        return found.winner

    def ranking(
        self,
        dataset: str | None = None,
        condition: str | None = None,
        *,
        measure: str | None = None,
        distance: str | None = None,
        **problem: Any,
    ) -> list[Ranked]:
        """Return each method at its best setting, the best first and the controls last.

        A method is an algorithm with one distance. Its numbers, such as `r`, are tuned fairly.

        Parameters
        ----------
        dataset, condition, measure, distance, **problem
            As for `verdict`.

        Returns
        -------
        list of Ranked

        Examples
        --------
        >>> sorted((row.chosen["algorithm"], row.among) for row in results.ranking())[::2]
        [('nmf', 2), ('nmfsc', 4), ('pixels', 1)]
        """
        return list(self.judge.contest(dataset, condition, measure, distance, problem).ranking)

    def compare(
        self,
        by: str | Sequence[str] | None = None,
        against: str | None = None,
        *,
        measure: str | None = None,
    ) -> pd.DataFrame:
        """Return a fair table of the methods, each tested against one of them.

        Each row's other axes are tuned under the objective's condition. The same choice is then
        scored under every condition.

        Parameters
        ----------
        by : str or list of str, optional
            The axes whose combinations are the rows. `distance` is one too. By default, those of
            the config's `compare`, or else the rows of `ranking`.
        against : str, optional
            The row to test the others against, in words such as `"nmf"` or `"nmf r=16"`. By
            default, that of the config's `compare`, or else the best row.
        measure : str, optional
            By default, the objective's.

        Returns
        -------
        pandas.DataFrame
            A line for each dataset, condition and row. After the axes come `mean`, its `sd` over
            seeds, and the `p`, `lead` and `outcome` of the test. `tuned` names the axes that were
            tuned, and `trial` is the best setting's.

        Examples
        --------
        >>> table = results.compare(by=["algorithm"], against="nmf")
        >>> table.query("condition == 'clean'").set_index("algorithm")["tuned"].sort_index()
        algorithm
        nmf           r, distance
        nmfsc    r, s_w, distance
        pixels           distance
        Name: tuned, dtype: ...
        """
        wanted, measure = self.launch.compare, measure or self.objective.measure
        if measure not in self.measures:
            raise unknown("measure", measure, self.measures)
        axes = wanted.by if by is None else [by] if isinstance(by, str) else by
        known = dict.fromkeys(axis for own in self.settings.values() for axis in own)
        for axis in axes:
            if axis not in ("dataset", DISTANCE, *known):
                raise unknown("axis to compare by", axis, [*known, DISTANCE])
        found = Comparison(self.judge, measure, axes, against or wanted.against, wanted.names)
        if not found.rows:
            raise InputError(f"{self.name} has no finished trial to compare; launch it again")
        if against and not found.references:
            raise unknown("row to compare against", against, [row.name for row in found.rows])
        if not found.references:  # The config's `against` names no row of this table.
            found = Comparison(self.judge, measure, axes, None, wanted.names)
        return found.frame()

    def importance(
        self,
        dataset: str | None = None,
        condition: str | None = None,
        *,
        distance: str | None = None,
        **problem: Any,
    ) -> pd.Series:
        """Return how much each varied axis matters, greatest first.

        A share is the part of the measure's variance, over the settings tried, that is due to one
        axis. The controls are left out. A grid is judged on its test values, and a study that
        only searches on its validation values.

        Parameters
        ----------
        dataset, condition, **problem
            As for `verdict`.
        distance : str, optional
            By default, that of the best factorization.

        Returns
        -------
        pandas.Series
            The shares add up to 1, or are all 0 if no axis changes anything.

        Examples
        --------
        >>> sorted(results.importance().index)
        ['algorithm', 'r', 's_w']
        """
        shares = self._landscape(dataset, condition, distance, problem).importance()
        return pd.Series(shares, dtype=float, name="importance").rename_axis("axis")

    def optuna(
        self,
        dataset: str | None = None,
        condition: str | None = None,
        *,
        distance: str | None = None,
        **problem: Any,
    ) -> "optuna.Study":
        """Return the trials as an Optuna study, for Optuna's own plots.

        Parameters
        ----------
        dataset, condition, **problem
            As for `verdict`.
        distance : str, optional
            By default, the one that steered the searches or, for a grid, the best factorization's.

        Returns
        -------
        optuna.Study
            It has the values that `importance` uses. It has a trial for each step of a search, and
            one for each setting of a grid, with the mean over its seeds. The user attributes
            `trial` and `seeds` say where a value is from.

        Examples
        --------
        >>> results.optuna().best_params["algorithm"] in ("nmf", "nmfsc")
        True
        """
        if distance is None and self.searched and self.objective.distance in self.distances:
            distance = self.objective.distance
        return self._landscape(dataset, condition, distance, problem).optuna(self.name)

    def model(
        self,
        trial: str | None = None,
        *,
        dataset: str | None = None,
        condition: str | None = None,
        distance: str | None = None,
        gallery: str = "train",
        unfinished: bool = False,
    ) -> Model:
        """Return the winner, or any trial, as a model that labels new images.

        Parameters
        ----------
        trial : str, optional
            A `trial` or a `run_id` of `table`. By default, the winner's.
        dataset, condition, distance : str, optional
            Which winner to take, as for `verdict`.
        gallery : {"train", "all"}
            Match with the training images, as the trial did, or with all of the dataset's.
        unfinished : bool
            Whether to choose a winner although some trials have not run.

        Returns
        -------
        tasks.Model

        Examples
        --------
        >>> images = results.shown(results.winner().trial, "clean", [0, 1])
        >>> len(results.model().predict(images))
        2
        """
        if gallery not in ("train", "all"):
            raise unknown("gallery", gallery, ("train", "all"))
        if trial is None:
            _, trial, distance = self.judge.for_model(
                dataset, condition, distance, unfinished=unfinished
            )
        stored = self.stored(trial)
        distance = distance or self.judge.usual_distance(stored)
        return stored.model(distance, whole_gallery=gallery == "all")

    def fit(self, trial: str) -> Fit:
        """Return a trial's factors.

        Parameters
        ----------
        trial : str
            A `trial` or a `run_id` of `table`.

        Returns
        -------
        tasks.Fit
            It has `W`, `H` and `trust`, and the `errors` of up to 30 iterations. The columns of H
            are in the order of your images, and `training` gives their labels and names.

        Examples
        --------
        >>> results.fit(results.table["trial"][0]).W.shape
        (64, 8)
        """
        return self.stored(trial).fit()

    def predictions(self, trial: str) -> pd.DataFrame:
        """Return the label that a trial gave each test image, by condition and distance.

        Parameters
        ----------
        trial : str
            A `trial` or a `run_id` of `table`.

        Returns
        -------
        pandas.DataFrame
            Each `image` with its `truth`, its `label`, whether that is `correct`, and the training
            image that it was matched with. A study without test images gives each `cluster`.

        Examples
        --------
        >>> rows = results.predictions(results.table["trial"][0])
        >>> rows["correct"].equals(rows["truth"] == rows["label"])
        True
        """
        return self.stored(trial).predictions()

    def shown(self, trial: str, condition: str, places: ArrayLike | None = None) -> np.ndarray:
        """Return a trial's test images, in grey, as a condition left them.

        Parameters
        ----------
        trial : str
            A `trial` or a `run_id` of `table`.
        condition : str
            One of `conditions`.
        places : array-like of int, optional
            Which of the test images to return. By default, all.

        Returns
        -------
        ndarray of shape (count, height, width)

        Examples
        --------
        >>> results.shown(results.table["trial"][0], "occluded", [0, 1, 2]).shape
        (3, 8, 8)
        """
        return grey(self.stored(trial).shown(condition, places))

    def training(self, trial: str) -> Repairs:
        """Return a trial's training images, in grey and in the order of the columns of its H.

        Parameters
        ----------
        trial : str
            A `trial` or a `run_id` of `table`.

        Returns
        -------
        Repairs
            The images as `damaged` and as `repaired`, their `trust`, `labels` and `names`.

        Examples
        --------
        >>> results.training(results.table["trial"][0]).damaged.shape[1:]
        (8, 8)
        """
        found = self.stored(trial).repairs()
        return replace(found, damaged=grey(found.damaged), repaired=grey(found.repaired))

    def images(self, dataset: str) -> Dataset | None:
        """Return a dataset as the study loaded it.

        Parameters
        ----------
        dataset : str
            One of `datasets`.

        Returns
        -------
        Dataset or None
            It has `images`, `labels`, `classes` and `names`. It is None if the images are not on
            this machine.

        Examples
        --------
        >>> results.images("digits").images.shape
        (1797, 8, 8, 1)
        """
        try:
            return self.store.dataset(self.datasets[self.judge.dataset(dataset)].key)
        except Unavailable:
            return None

    def _landscape(
        self, dataset: str | None, condition: str | None, distance: str | None, problem: Mapping
    ) -> Landscape:
        best = self.verdict(dataset, condition, distance=distance, **problem).featured
        return Landscape.around(self, best, self.judge.trials(best.dataset, problem))

    def _labels(self, record: Record) -> Sequence[Labelled]:
        """Read a trial's labels without looking up its plugins, since a grid has thousands."""
        key = self.datasets[record.axes["dataset"]].key
        return StoredTrial(self.store, self.launch, record, key, ()).tested

    def _read(self, trial: str) -> StoredTrial:
        """Return a finished trial, by its `trial` or, from any launch, by its `run_id`."""
        by_run = (record for record in self.records.values() if record.run_id == trial)
        if record := self.records.get(trial) or next(by_run, None):
            if record.cause:
                raise InputError(f"the trial {trial} failed: {record.cause}")
            key = self.datasets[record.axes["dataset"]].key
            plugins = self.plugins or self.store.trusted_plugins(self.launch, record)
            return StoredTrial(self.store, self.launch, record, key, plugins)
        record = self.store.record(trial)
        launch = self.store.launch(record.launch or format_1.LAUNCH)
        plugins = self.store.trusted_plugins(launch, record)
        return StoredTrial(self.store, launch, record, record.data, plugins)


def _ended_trials(
    store: Store, launch: Launch, stored: Mapping[str, Record]
) -> tuple[dict[str, Record], int]:
    """Return the launch's trials that have ended, in the plan's order, and how many have not."""
    trials, without_refit = list(launch.grid), 0
    for cell, points in launch.points.items():
        asked = store.search_trials(launch.id, cell)
        trials += asked
        failed = [trial for trial in asked if trial in stored and stored[trial].cause]
        if len(failed) == len(asked) == points:  # It has no best point to fit again.
            without_refit += 1
    records = {trial: stored[trial] for trial in trials if trial in stored}
    return records, launch.planned - without_refit - len(records)
