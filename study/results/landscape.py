"""How a study's measure depends on its parameters: the *landscape* around one method.

A landscape has a value for each setting that was tried, by a grid or by a search. From those it
tells how much each parameter matters, and what happens when one parameter moves while the others
stay at the best setting.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product
from math import prod
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from study.results.ranked import Ranked, grouped, is_control, scoring_axes
from study.results.surrogate import GaussianProcess
from study.tracking.records import Record
from tasks import names

if TYPE_CHECKING:
    import optuna

    from study.results.results import Results

_DECADES = 100  # Values whose largest is so many times their smallest go on a logarithmic scale.
_STEPS = 25  # A searched parameter is estimated at so many values.
_MOST_MODELLED = 150  # settings; the time to fit a Gaussian process grows with their cube
_ENOUGH_FOR_A_FOREST = 50  # settings of a grid
_BEYOND = 0.05  # how far an estimate may lie outside the measured values, as a share of their range
_DRAWS = 120  # settings of the other parameters, over which one parameter's effect is averaged
_NO_VARIANCE = 1e-18  # Less than this is rounding error.

Parameters = Mapping[str, Any]


class Observation(NamedTuple):
    """A setting that was tried. For each seed, `values` has its value and `trials` its trial."""

    setting: Parameters
    values: dict[int, float]
    trials: dict[int, str]
    searched: bool

    @property
    def mean(self) -> float:
        return fmean(self.values.values())


class Axis(NamedTuple):
    """A parameter that varies. `levels` are its values in order, with None for "unset"."""

    name: str
    levels: list[Any]
    continuous: bool  # whether a search was free to try any number between its ends
    log: bool

    @property
    def numbers(self) -> list[float]:
        return [level for level in self.levels if is_number(level)]

    @property
    def numeric(self) -> bool:
        """Whether all its values are numbers, and none is a word or unset."""
        return self.numbers == self.levels

    def steps(self) -> list[Any]:
        """Return the values at which to draw it."""
        if not self.continuous:
            return self.levels
        space = np.geomspace if self.log else np.linspace
        steps = space(self.numbers[0], self.numbers[-1], _STEPS)
        whole = all(isinstance(level, int) for level in self.numbers)
        return np.unique(steps.round().astype(int) if whole else steps).tolist()

    def encode(self, values: Sequence[Any]) -> np.ndarray:
        """Return numbers from 0 to 1 for a model: one column, or one for each word.

        The levels of a grid are spaced evenly, because the user chose them as equal steps.
        """
        if self.continuous:
            given = np.array([self.numbers[0], self.numbers[-1], *values], float)  # None is NaN.
            low, high, *scaled = np.log(given) if self.log else given
            places = (np.array(scaled) - low) / (high - low)
            if self.numeric:
                return places[:, None]
            return np.column_stack([np.nan_to_num(places), np.isnan(places)])
        index = {level: place for place, level in enumerate(self.levels)}
        places = np.array([index[value] for value in values])
        if self.numeric:
            return places[:, None] / (len(self.levels) - 1)
        return np.eye(len(self.levels))[places]


class Slice(NamedTuple):
    """Some values of one parameter, and at each of them the measure for each seed."""

    levels: list[Any]
    values: list[list[float]]
    estimated: bool = False


class Landscape:
    """The value of one metric at each setting of one problem.

    Attributes
    ----------
    points
        The settings that were tried.
    best
        The setting of the method that the landscape was made for.
    metric
        What the values are.
    axes
        The parameters that vary, by name.
    """

    def __init__(
        self,
        points: Sequence[Observation],
        best: Parameters,
        metric: names.Metric,
        ranges: Mapping[str, bool],
    ) -> None:
        """`ranges` says of each searched parameter whether it is on a logarithmic scale."""
        self.points, self.best, self.metric, self._ranges = points, best, metric, ranges
        self.searched = any(point.searched for point in points)
        self._parts: dict[str, Self] = {}
        self.axes: dict[str, Axis] = {}
        for name in dict.fromkeys(name for point in points for name in point.setting):
            levels = in_order(point.setting.get(name) for point in points)
            if len(levels) > 1:
                self.axes[name] = self._axis(name, levels)

    @classmethod
    def around(
        cls, results: "Results", method: Ranked, trials: Iterable[str], distance: str | None = None
    ) -> Self:
        """Return the landscape of one problem's `trials`, under a method's condition and distance.

        Searches are judged as they steered, on validation images. But a grid has only test values.
        So if a grid varies anything too, all the trials are judged on the test images.
        """
        launch, anchor = results.launch, results.records[method.trial]
        metric = names.Metric(
            names.TEST, method.measure, method.condition, distance or method.distance
        )
        others = scoring_axes(launch) - set(launch.scoring.get(metric.distance, {}).values())
        ignored = {"dataset", "seed", *names.PROBLEM_AXES, *others}

        def setting(record: Record) -> Parameters:
            axes = record.axes.items()
            return {axis: v for axis, v in axes if v is not None and axis not in ignored}

        # A refit tries nothing new, and a control is another question.
        tried = [results.records[trial] for trial in trials]
        tried = [r for r in tried if r.stage != names.BEST and is_control(r) <= is_control(anchor)]
        grid = [setting(record) for record in tried if record.stage == names.GRID]
        steps = [record for record in tried if record.stage == names.SEARCH]
        # One setting for each algorithm is a set of baselines, and not a grid.
        tuned = len(set(map(_key, grid))) > len({own["algorithm"] for own in grid})
        if steps and not tuned:
            tried = steps
            occlusion = launch.conditions[metric.condition].occlusion
            if occlusion != names.TRAIN:
                metric = metric._replace(side=names.VALIDATION, condition=occlusion)

        points: dict[frozenset, Observation] = {}
        for record in tried:
            if metric.name in record.metrics:
                own, seed = setting(record), record.axes["seed"]
                point = points.setdefault(_key(own), Observation(own, {}, {}, bool(record.cell)))
                point.values.setdefault(seed, record.metrics[metric.name])
                point.trials.setdefault(seed, record.id)
        ranges = {
            axis: span.endswith("(log)")
            for cell in dict.fromkeys(record.cell for record in steps)
            for axis, span in launch.cells.get(cell or "", {}).items()
            if "|" not in span  # It is a range, and not a choice.
        }
        return cls(list(points.values()), setting(anchor), metric, ranges)

    def varied(self) -> list[str]:
        """Return the parameters that were varied. One that only comes with an algorithm was not."""
        if (parent := self._parent()) is None:
            return list(self.axes)
        parts = (self._part(self.points[k] for k in places) for places in self._groups(parent))
        found = {parent}.union(*(part.varied() for part in parts))
        return [name for name in self.axes if name in found]

    def branch(self) -> Self:
        """Return the points that have the same parameters as the best: those of its algorithm."""
        if (parent := self._parent()) is None:
            return self
        return self.within(parent).branch()

    def within(self, name: str) -> Self:
        """Return the points that agree with the best setting in one parameter."""
        if name not in self._parts:
            own = (p for p in self.points if p.setting.get(name) == self.best.get(name))
            self._parts[name] = self._part(own)  # It is kept for its model.
        return self._parts[name]

    def slice(self, name: str) -> Slice:
        """Return the values along one parameter, with the others held at the best setting."""
        if (parent := self._parent()) == name:  # Its other values have other parameters.
            groups = ([self.points[place] for place in places] for places in self._groups(name))
            points = [max(group, key=self.merit) for group in groups]
        elif parent:
            return self.within(parent).slice(name)
        else:
            points = self.held([name])
            axis = self.axes.get(name)
            # A few points of a search may agree in the other parameters, but only by accident.
            planned = [p for p in points if not (p.searched and axis and axis.continuous)]
            if axis and self.searched and len(planned) < 2:
                estimates = self.estimate({name: axis.steps()})
                return Slice(axis.steps(), [[value] for value in estimates], estimated=True)
        return Slice([p.setting.get(name) for p in points], [[*p.values.values()] for p in points])

    def merit(self, point: Observation) -> float:
        """Return a point's value, with the sign that makes more better."""
        return names.merit(self.metric.measure, point.mean)

    def held(self, moving: Collection[str]) -> list[Observation]:
        """Return the points that differ from the best setting only in the `moving` parameters."""
        fixed = [name for name in self.axes if name not in moving]
        return [p for p in self.points if all(p.setting.get(a) == self.best.get(a) for a in fixed)]

    def estimate(self, moving: Mapping[str, Sequence[Any]]) -> np.ndarray:
        """Estimate the value at each combination of some values, with the rest as in `best`.

        A search moves all its parameters at once, so no two of its trials differ in only one. The
        estimate is a Gaussian process through all the points. It has a dimension for each
        parameter in `moving`.
        """
        changes = (dict(zip(moving, values, strict=True)) for values in product(*moving.values()))
        estimates = self._predict(self._encode([{**self.best, **change} for change in changes]))
        return estimates.reshape([len(steps) for steps in moving.values()])

    def importance(self) -> dict[str, float]:
        """Return each varied parameter's share of the variance, greatest first.

        A parameter is credited with the variance that it causes by itself, and with half of what it
        causes together with others.
        The shares add up to 1, unless all the values are equal. Then they are 0.
        """
        variances = self._variances(self._without_seeds())
        total = sum(variances.values())
        shares = {name: float(variances[name] / total) if total else 0.0 for name in self.varied()}
        return dict(sorted(shares.items(), key=lambda item: -item[1]))

    def optuna(self, name: str) -> "optuna.Study":
        """Return an Optuna study with a trial for each setting of a grid and step of a search.

        A grid's seeds are averaged, or Optuna would call the luckiest single trial the best.
        """
        from study.planning.importance import as_study  # A grid alone never imports Optuna.

        has = {(p.setting["algorithm"], axis) for p in self.points for axis in p.setting}
        varied, points, values, notes = self.varied(), [], [], []
        for point in self.points:
            # "Unset" is one more word of a grid's axis, but it has no place in a range.
            own = [axis for axis in varied if (point.setting["algorithm"], axis) in has]
            own = [axis for axis in own if axis in point.setting or not self.axes[axis].continuous]
            for seeds in [[seed] for seed in point.values] if point.searched else [[*point.values]]:
                points.append({axis: point.setting.get(axis) for axis in own})
                values.append(fmean(point.values[seed] for seed in seeds))
                notes.append({"trial": point.trials[seeds[0]], "seeds": seeds})
        maximize = names.merit(self.metric.measure, 1) > 0
        log = [axis.name for axis in self.axes.values() if axis.log]
        return as_study(points, values, name=name, maximize=maximize, logarithmic=log, notes=notes)

    def _part(self, points: Iterable[Observation]) -> Self:
        return type(self)(list(points), self.best, self.metric, self._ranges)

    def _axis(self, name: str, levels: list[Any]) -> Axis:
        numbers = list(filter(is_number, levels))
        continuous = self.searched and name in self._ranges and len(numbers) > 1
        if not numbers or numbers[0] <= 0:
            log = False
        else:
            log = self._ranges[name] if continuous else numbers[-1] >= _DECADES * numbers[0]
        return Axis(name, levels, continuous, log)

    def _encode(self, settings: Sequence[Parameters]) -> np.ndarray:
        columns = (axis.encode([s.get(name) for s in settings]) for name, axis in self.axes.items())
        return np.hstack(list(columns))

    def _without_seeds(self) -> np.ndarray:
        """Return each point's value, after taking away how much easier each seed's images were."""
        by_seed: dict[int, list[float]] = {}
        for point in self.points:
            for seed, value in point.values.items():
                by_seed.setdefault(seed, []).append(value)
        level = {seed: fmean(values) for seed, values in by_seed.items()}
        usual = fmean(level.values()) if level else 0
        return np.array([p.mean - fmean(level[s] for s in p.values) + usual for p in self.points])

    @cached_property
    def _model(self) -> GaussianProcess:
        x, y = self._encode([point.setting for point in self.points]), self._without_seeds()
        kept = _spread_out(x, int(np.argmax([self.merit(point) for point in self.points])))
        return GaussianProcess(x[kept], y[kept])

    def _parent(self) -> str | None:
        """Return a parameter whose value decides which other parameters there are, if any does."""
        if "algorithm" in self.axes:
            return "algorithm"
        optional = [axis.name for axis in self.axes.values() if None in axis.levels]
        words = [
            name for name, axis in self.axes.items() if isinstance(axis.levels[-1], str | bool)
        ]
        for word, other in product(words, optional):
            cases = {(point.setting.get(word), other in point.setting) for point in self.points}
            if word != other and len(cases) == len(self.axes[word].levels):
                return word
        return None

    def _variances(self, values: np.ndarray) -> dict[str, float]:
        """Return the variance of the points' values that is due to each parameter."""
        found: dict[str, float] = defaultdict(float)
        if not self.axes or values.var() < _NO_VARIANCE:
            return found
        if parent := self._parent():
            # Each of its values counts equally, however many settings were tried with it.
            groups = self._groups(parent)
            for places in groups:
                own = self._part(self.points[place] for place in places)._variances(values[places])
                for name, variance in own.items():
                    found[name] += variance / len(groups)
            found[parent] += _effect(np.array([[values[places].mean()] for places in groups]))
        elif len(self.points) == prod(len(axis.levels) for axis in self.axes.values()):
            # Every combination was tried, so the analysis of variance is exact and needs no model.
            for name in self.axes:
                # Each group lists the other parameters' settings in one order.
                groups = [sorted(places, key=self._position) for places in self._groups(name)]
                found[name] = _effect(np.array([values[places] for places in groups]))
        elif self.searched or len(self.points) < _ENOUGH_FOR_A_FOREST:
            # Optuna's random forest needs many points, spread evenly, and a search crowds its
            # points around the best. On searches of 12 to 50 trials of known functions, the
            # forest's shares were off by 0.12 on average, and the Gaussian process's by 0.02.
            found.update({name: self._estimated_variance(name) for name in self.axes})
        else:
            found.update({name: share * values.var() for name, share in self._fanova(values)})
        return found

    def _estimated_variance(self, name: str) -> float:
        """Return the variance of the estimate that is due to one parameter."""
        rng, steps = np.random.default_rng(0), self.axes[name].steps()
        columns = []
        for axis in self.axes.values():
            encoded = axis.encode(axis.steps())
            if axis.name == name:
                columns.append(np.repeat(encoded, _DRAWS, axis=0))
            else:
                drawn = rng.permutation(_DRAWS) * len(encoded) // _DRAWS
                columns.append(np.tile(encoded[drawn], (len(steps), 1)))
        estimates = self._predict(np.hstack(columns)).reshape(len(steps), _DRAWS)
        return _effect(estimates)

    def _predict(self, encoded: np.ndarray) -> np.ndarray:
        """Far from all the points a model can say anything, so keep it near what was measured."""
        values = [point.mean for point in self.points]
        margin = _BEYOND * np.ptp(values)
        highest = min(max(values) + margin, max(*values, 1))  # No rate is above 1.
        return self._model.predict(encoded).clip(min(values) - margin, highest)

    def _position(self, place: int) -> list[int]:
        """Return where a point lies on the grid."""
        setting = self.points[place].setting
        return [axis.levels.index(setting.get(name)) for name, axis in self.axes.items()]

    def _groups(self, name: str) -> list[list[int]]:
        """Return the places of the points that have each value of a parameter."""
        places = range(len(self.points))
        return list(grouped(places, lambda place: self.points[place].setting.get(name)).values())

    def _fanova(self, values: np.ndarray) -> Iterable[tuple[str, float]]:
        """Ask Optuna, which leaves out joint effects. It gets numbers that are already scaled."""
        from study.planning.importance import fanova

        columns = []
        for name, axis in self.axes.items():
            own = [point.setting.get(name) for point in self.points]
            columns.append(axis.encode(own)[:, 0].tolist() if axis.numeric else list(map(str, own)))
        points = [dict(zip(self.axes, row, strict=True)) for row in zip(*columns, strict=True)]
        return fanova(points, values.tolist()).items()


def _spread_out(x: np.ndarray, first: int) -> list[int]:
    """Choose the rows to model. After the `first`, each is the farthest from those before it."""
    kept, gaps = [first], np.full(len(x), np.inf)
    while len(kept) < min(len(x), _MOST_MODELLED):
        gaps = np.minimum(gaps, np.square(x - x[kept[-1]]).sum(axis=1))
        kept.append(int(gaps.argmax()))
    return kept


def _effect(table: np.ndarray) -> float:
    """Return the variance that is due to one parameter: the mean of its main and total effects.

    The table has a row for each of its values, and a column for each setting of the others.
    """
    by_itself, in_all = table.mean(axis=1).var(), table.var(axis=0).mean()
    variance = float(by_itself + in_all) / 2
    return variance if variance > _NO_VARIANCE else 0.0


def _key(setting: Parameters) -> frozenset:
    return frozenset(setting.items())


def in_order(values: Iterable[Any]) -> list[Any]:
    """Return the distinct values: "unset", then words as they came, then numbers from the least."""
    distinct = sorted(dict.fromkeys(values), key=lambda value: value is not None)
    return sorted(distinct, key=lambda value: value if is_number(value) else -np.inf)


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
