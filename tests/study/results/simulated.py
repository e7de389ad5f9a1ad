"""Studies whose true values are known, drawn at random and judged by the product's own code.

The tests run a few draws, and `python -m benchmarks verdict` runs many.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from study.results.evidence import StoredLabels
from study.results.judge import Judge
from study.results.statistics import over_seeds, paired, rate_interval
from study.results.verdict import BETTER
from study.tracking.records import Condition, DatasetFacts, Launch, Record, Unavailable
from tasks import names
from tasks.trial.artifacts import Labelled

RATE = 0.7
CLASSES = 4


@dataclass
class Made:
    """A made-up trial. It has a `value` if it clusters, and otherwise `right` and its `images`."""

    axes: dict
    right: np.ndarray | None = None
    images: np.ndarray | None = None
    value: float | None = None
    searched: tuple = ()
    stale: bool = False
    more: dict | None = None
    lost: bool = False


def judge(trials, measures=None, objective=None, distances=("l1",), launched=None, **facts):
    """Return the judge of some `Made` trials. Image k is of class k % 4, or `truth[k]`."""
    clusters = trials[0].right is None
    truth_of = facts.pop("truth", None)
    measure = objective or ("nmi" if clusters else names.RATE)
    condition = names.TRAIN if clusters else names.CLEAN
    own_distances = [names.FIT if measure == names.HOLDOUT else names.CLUSTERS]
    own_distances = own_distances if clusters else list(distances)
    records, axes, scores = {}, {}, {}
    for place, trial in enumerate(trials):
        id, metrics = f"t{place}", dict(trial.more or {})
        if not clusters:
            images = np.arange(len(trial.right)) if trial.images is None else trial.images
            truth = images % CLASSES if truth_of is None else truth_of[images]
            label = np.where(trial.right, truth, (truth + 1) % CLASSES)
            if not trial.lost:
                scores[id] = [
                    Labelled("", names.TEST, condition, each, images, truth, label, label)
                    for each in distances
                ]
        value = trial.value if clusters else float(trial.right.mean())
        for distance in own_distances:
            metrics[f"{'rr' if not clusters else measure}/{condition}/{distance}"] = value
            for name, function in (measures or {}).items():
                metrics[f"{name}/{condition}/{distance}"] = function(truth, label)
        given = {"dataset": "faces", "seed": 0} | trial.axes
        stage = names.BEST if trial.searched else names.GRID
        cell = id if trial.searched else None
        records[id] = Record(id, id, "", stage, cell, 0, given, "", {}, "", metrics, None, "0", id)
        if trial.stale:
            records[f"{id}-step"] = replace(records[id], id=f"{id}-step", stage=names.SEARCH)
        ranges = dict.fromkeys(trial.searched, "0..1")
        axes[id] = {axis: value for axis, value in trial.axes.items() if axis != "seed"} | ranges

    size = 100 if clusters else len(trials[0].right)
    known = {"test": {condition: size}, "chance": {condition: 1 / CLASSES}, "redrawn": False}
    taken = [measure] if clusters else [names.RATE, *(measures or ())]
    launch = Launch(
        id="0",
        planned=len(records),
        grid=list(records),
        cells={},
        points={},
        datasets={"faces": DatasetFacts("", "", (8, 8), CLASSES, 225, **known | facts)},
        distances=list(distances),
        scoring={},
        measures={name: name == "nmi" for name in taken},
        conditions={condition: Condition("", "", condition)},
        occlusions={},
        objective=names.Metric(names.VALIDATION, measure, condition, own_distances[0]),
        test_set="",
        report="",
        **launched or {},
    )

    def read(record):
        if record.id not in scores:
            raise Unavailable("its files are lost")
        return scores[record.id]

    return Judge("made-up", StoredLabels(launch, records.values(), read), records, axes)


@dataclass(frozen=True)
class World:
    """How a study's results come about.

    An image is recognised if its difficulty is below the fit's skill. Difficulty is partly the
    image's own, partly the setting's with that image, and partly the fit's with that image. Two
    fits then disagree on about a sixth of the images, as real ones do.

    Attributes
    ----------
    kind
        `grid`, `search` or `clustering`. A search is seen only through its refit.
    tested, images
        A seed draws so many test images out of so many.
    luck
        The standard deviation of a value from one random start to the next. The default is the
        most that we have measured of real fits.
    values
        How many settings, or searches, a row has.
    groups, folds
        The size of a group of images that are alike, and the number of folds that seeds test.
    """

    kind: str = "grid"
    tested: int = 150
    images: int = 150
    luck: float = 0.012
    values: int = 20
    groups: int = 1
    folds: int | None = None

    def draw(self, rng, seeds, settings):
        """Return the judge, and the value of each setting's first fit on fresh images.

        Each setting is its axes, its true value, and what it is the same as but for its start.
        """
        true = np.array([value for _, value, _ in settings])
        luck = self.luck * rng.normal(size=(len(settings), seeds))
        if self.kind.startswith("clustering"):  # All settings find the same seeds hard.
            values = true[:, None] + luck + 0.02 * rng.normal(size=seeds)
            made = [Made({}, value=value) for value in values.ravel()]
        else:
            made = self._recognise(rng, true[:, None] + luck, [same for *_, same in settings])
        for trial, ((axes, _, _), seed) in zip(made, product(settings, range(seeds)), strict=True):
            trial.axes = axes | {"seed": seed}
            if self.kind.endswith("search") and axes["algorithm"] != "nmf":
                trial.axes, trial.searched = trial.axes | {"s_w": 0.5}, ("s_w",)
        groups = list(np.arange(self.images) // self.groups) if self.groups > 1 else None
        facts = {"redrawn": self.tested < self.images, "folds": self.folds, "groups": groups}
        return judge(made, **facts), true + luck[:, 0]

    def _recognise(self, rng, rates, sames):
        def alike(*shape):
            shared = rng.normal(size=(*shape, self.images // self.groups))
            own = rng.normal(size=(*shape, self.images))
            return (shared.repeat(self.groups, axis=-1) + own) / 2**0.5

        distinct, which = np.unique(sames, return_inverse=True)
        difficulty = 0.87 * alike() + 0.3 * alike(len(distinct))[which]
        by_fit = (1 - 0.87**2 - 0.3**2) ** 0.5
        seeds = range(rates.shape[1])
        if self.folds:
            fold = np.arange(self.images) // self.groups % self.folds
            tests = [np.flatnonzero(fold == seed % self.folds) for seed in seeds]
        else:
            tests = [np.sort(rng.permutation(self.images)[: self.tested]) for _ in seeds]
        right = [
            (difficulty + by_fit * alike(len(rates)))[:, test] < ndtri(rates[:, [seed]])
            for seed, test in enumerate(tests)
        ]
        return [Made({}, right[s][k], tests[s]) for k in range(len(rates)) for s in seeds]


WORLDS = {
    "grid, one test set": World(),
    "grid, one large test set": World(tested=1000, images=1000),
    "grid, redrawn splits": World(images=375),
    "grid, ten folds of groups": World(tested=40, images=400, groups=5, folds=10),
    "searches": World("search", images=375, values=2),
    "clustering grid": World("clustering", luck=0.03),
    "clustering searches": World("clustering search", luck=0.03, values=1),
}


def bias(world, seeds, draws, spread=0.02, rows=3):
    """Return the mean error of the winner's fair value, and of the best setting's own value.

    The true values of the settings vary by `spread`. The truth is what the winner's setting scores
    on fresh images: under fresh seeds or, in a study of one seed, with the fit that is exported.
    The first error is NaN where the verdict says that no fair value exists.
    """
    rng, errors = np.random.default_rng([seeds, 1]), []
    values = world.values
    for _ in range(draws):
        true = RATE + spread * rng.normal(size=rows * values)
        settings = [
            ({"algorithm": f"nmf{k // values}", "r": 1 + k % values}, true[k], k)
            for k in range(len(true))
        ]
        found, exported = world.draw(rng, seeds, settings)
        truth = exported if seeds == 1 and not world.kind.startswith("clustering") else true
        contest = found.contest()
        winner, best = found.verdict(contest).winner, max(contest.settings, key=lambda s: s.value)
        fair, own = (each.value - truth[int(each.trial[1:]) // seeds] for each in (winner, best))
        errors.append([fair if winner.fair else np.nan, own])
    return tuple(np.mean(errors, axis=0).tolist())


def called_better(world, seeds, draws, rows=1, gain=0.0):
    """Return how often a variant of plain `nmf` wins, and is called better than it.

    With no `gain` it is a placebo: each of its values only changes the random start.
    """
    rng, count = np.random.default_rng([seeds, 2]), 0
    settings = [({"algorithm": "nmf"}, RATE, 0)]
    settings += [
        ({"algorithm": f"variant{row}", "r": 1 + value}, RATE + gain, int(gain > 0))
        for row in range(rows)
        for value in range(world.values)
    ]
    for _ in range(draws):
        found, _ = world.draw(rng, seeds, settings)
        leads = found.verdict(found.contest()).rivals
        count += any(x.second.axes["algorithm"] == "nmf" and x.outcome == BETTER for x in leads)
    return count / draws


def latent_pair(rng, seeds, lead, redrawn, luck):
    """Return each seed's test images, and which of them each of two methods recognised.

    An image has a difficulty for both methods, one for each, and one for each seed. `luck` is the
    deviation of a method's skill from seed to seed, in units of that difficulty.
    """
    hard = 0.8 * rng.normal(size=375) + 0.4 * rng.normal(size=(2, 375))
    skill = ndtri([[RATE + lead], [RATE]]) * (1 + luck**2) ** 0.5
    drawn = []
    for _ in range(seeds):
        images = rng.permutation(375)[:150] if redrawn else np.arange(150)
        difficulty = hard[:, images] + 0.2**0.5 * rng.normal(size=(2, 150))
        drawn.append((images, *(difficulty < skill + luck * rng.normal(size=(2, 1)))))
    return zip(*drawn, strict=True)


def neighbours_pair(rng, seeds, lead):
    """The same for two nearest-neighbour classifiers, each on its own features."""
    labels = np.arange(375) % 5
    views = [rng.normal(size=(375, 5)) + gap * np.eye(5)[labels] for gap in (2 + 4 * lead, 2)]
    distances = [cdist(view, view) for view in views]
    drawn = []
    for _ in range(seeds):
        test, train = np.split(rng.permutation(375), [150])
        nearest = (each[test][:, train].argmin(axis=1) for each in distances)
        drawn.append((test, *(labels[train][each] == labels[test] for each in nearest)))
    return zip(*drawn, strict=True)


PAIRS = {
    "one test set": lambda *given: latent_pair(*given, redrawn=False, luck=0),
    "redrawn splits": lambda *given: latent_pair(*given, redrawn=True, luck=0),
    "one test set, lucky seeds": lambda *given: latent_pair(*given, redrawn=False, luck=0.1),
    "redrawn splits, lucky seeds": lambda *given: latent_pair(*given, redrawn=True, luck=0.1),
    "nearest neighbours": neighbours_pair,
}


def rejections(pair, seeds, lead, draws):
    """Return how often each test finds a difference, and how often an interval holds `RATE`."""
    rng, rows = np.random.default_rng(0), []
    overlap = 0 if pair.startswith("one") else 150 / 225
    for _ in range(draws):
        images, first, second = PAIRS[pair](rng, seeds, lead)
        leads = [a.astype(int) - b for a, b in zip(first, second, strict=True)]
        student = over_seeds([each.mean() for each in leads], overlap)
        rate = rate_interval([each.mean() for each in second], 150)
        rows.append([paired(images, leads).p < 0.05, student.p < 0.05, rate.low < RATE < rate.high])
    return dict(zip(("images", "seeds", "covered"), np.mean(rows, axis=0).tolist(), strict=True))
