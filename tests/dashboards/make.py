"""Made-up studies, whose rates follow a rule that the test gives, as real `Results`."""

import zlib
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from dashboards.figures import Figure
from dashboards.paper import PROTOCOLS
from dashboards.reporting import chapters
from dashboards.tables import Table
from study.results.results import Results
from study.tracking.facts import describe_conditions, describe_dataset
from study.tracking.records import Condition, Launch, Record, Unavailable
from tasks import names
from tasks.conditions.conditions import parse
from tasks.data.dataset import Dataset
from tasks.factorization.fit import Fit
from tasks.pipeline.steps import Factorize, factors_of
from tasks.trial import artifacts

LEVELS = (0.1, 0.5, 0.9)
FOUR = ("euclidean", "diffusion", "riemannian", "arc")
ONE = ("euclidean",)
SQUARES = {"block": {"square": [0.2, 0.4]}}
CLUSTERING = {"measures": {"nmi": True}, "objective": ("nmi", "train", "kmeans"), "tested": False}
IMAGES = 1000
_NOT_AXES = ("stage", "cell", "number", "cause", "val", "declined")


def generator(*key):
    return np.random.default_rng(zlib.crc32(ascii(key).encode()))


def wandering(row, condition, distance):
    level = generator(row["algorithm"], distance).uniform(0.5, 0.9) - 0.2 * (condition != "clean")
    return level + generator(row, condition, distance).uniform(-0.05, 0.05)


@cache
def dataset(name, classes=("ann", "bob", "cy", "di"), train=40, channels=1):
    """The first `train` images are for training. Classes take turns."""
    shape = PROTOCOLS[name][0] if name in PROTOCOLS else (8, 6)
    rows = np.arange(train + IMAGES)
    images = generator(name).random((len(rows), *shape, channels), np.float32)
    files = tuple(f"{classes[k % len(classes)]}/{k}.png" for k in rows)
    return Dataset(images, rows % len(classes), classes, files, is_test=rows >= train)


class MadeUpStore:
    """A trial with the rate p recognises the first p of the test images, and takes each of the
    others for the next class."""

    def __init__(self, name, datasets, searches, launch, has_images):
        self.name, self._datasets, self._searches = name, datasets, searches
        self._launch, self._has_images = launch, has_images

    def search_trials(self, launch, cell):
        return self._searches[cell]

    def trusted_plugins(self, launch, record):
        return ()

    def launch_files(self, launch, folder, members):
        return {}

    def dataset(self, key):
        if not self._has_images:
            raise Unavailable("the images are on another machine")
        return self._datasets[key]

    def artifact(self, record, name):
        data = self._datasets[record.data]
        train, test = data.split(0)
        if name != artifacts.DETAILS:
            rng, r = generator(record.id), min(record.axes.get("r", 5), 5)
            W = rng.random((np.prod(self.dataset(record.data).shape), r), np.float32) ** 3
            trust = None
            if record.axes.get("loss", "squared") != "squared":
                trust = rng.integers(256, size=(len(W), len(train)), dtype=np.uint8)
            factors = Fit(
                W,
                rng.random((r, len(train)), np.float32),
                trust=None if trust is None else trust / 255,
            )
            return artifacts.pack_states({Factorize.name: factors_of(factors)}, data.shape)[name]
        scores, truth = [], data.labels[test]
        for metric in self._launch.metrics():
            if (metric.side, metric.measure) == (names.TEST, names.RATE):
                wrong = np.arange(IMAGES) >= round(record.metrics[metric.name] * IMAGES)
                label = (truth + wrong) % len(data.classes)
                match = np.full(IMAGES, -1) if metric.distance == "crc" else label
                where = metric.side, metric.condition, metric.distance
                scores.append(artifacts.Labelled("", *where, test, truth, label, match))
        curve = {step: 0.2 + generator(record.id).random() / step for step in (1, 3, 10, 59)}
        return artifacts.Details(artifacts.FitSummary({}, curve), train, scores).pack()


def grid(**axes):
    axes = {"dataset": "faces", "algorithm": "nmfsc", "seed": 0} | axes
    lists = [
        value if isinstance(value, list | tuple | range) else [value] for value in axes.values()
    ]
    return [dict(zip(axes, values, strict=True)) for values in product(*lists)]


def search(cell, scores, searched=("s_w",), **axes):
    """Return the rows of one search with these values on validation, and of its refit."""
    rows = [
        grid(**axes)[0]
        | {axis: generator(cell, number, axis).uniform(0.1, 0.9) for axis in searched}
        | {"stage": "search", "cell": (cell, searched), "number": number, "val": score}
        for number, score in enumerate(scores)
    ]
    return [*rows, rows[int(np.argmax(scores))] | {"stage": "best"}]


def study(
    rows,
    rate=wandering,
    *,
    name="made-up",
    distances=FOUR,
    occlusions=None,
    measures=None,
    classes=("ann", "bob", "cy", "di"),
    note="",
    to_go=0,
    report="",
    has_images=True,
    scoring=None,
    objective=None,
    tested=True,
    launched=None,
    channels=1,
    **facts,
):
    """`occlusions` are as in a config, the objective's first. `facts` are the datasets',
    and `launched` the launch's. Without `tested`, only the fit itself is measured."""
    entries = {"occluded": {}} if occlusions is None else occlusions
    occlusions = {k: v for entry in entries.items() for k, v in parse(*entry).items()}
    rated = {"rr": False} if tested else {}
    tested = {each: ("", each) for each in ["clean", *occlusions] if tested}
    of_fit = {"train": Condition("the fit", "", "train")} if not rated or objective else {}
    sizes = {row["dataset"]: PROTOCOLS.get(row["dataset"], (0, 40))[1] for row in rows}
    data = {key: dataset(key, classes, train, channels) for key, train in sizes.items()}
    searches, cells, ids = {}, {}, [f"t{number}" for number in range(len(rows))]
    for id, row in zip(ids, rows, strict=True):
        if "cell" in row:
            searches.setdefault(row["cell"][0], []).append(id)
            cells[row["cell"][0]] = dict.fromkeys(row["cell"][1], "0.1..0.9")
    launch = Launch(
        id="0",
        planned=len(rows) + to_go,
        grid=[id for id, row in zip(ids, rows, strict=True) if "cell" not in row],
        cells=cells,
        points={cell: len(asked) - 1 for cell, asked in searches.items()},
        datasets={
            key: replace(describe_dataset(each, key, 0, tested, 400), note=note, **facts)
            for key, each in data.items()
        },
        distances=list(distances),
        scoring=scoring or {},
        measures=rated | (measures or {}),
        conditions=describe_conditions(tested, occlusions) | of_fit,
        occlusions={key: occlusion.spec() for key, occlusion in occlusions.items()},
        objective=names.Metric(
            "val", *objective or ("rr", next(iter(occlusions), "clean"), distances[0])
        ),
        test_set="",
        report=report,
        **{"versions": {"python": "3.11"}} | (launched or {}),
    )
    for own in launch.datasets.values():
        own.test.update(dict.fromkeys(of_fit, own.train))
    records = {id: _record(id, row, launch, rate) for id, row in zip(ids, rows, strict=True)}
    return Results(MadeUpStore(name, data, searches, launch, has_images), launch, records)


def _record(id, row, launch, rate):
    metrics = {"error": 0.2, "iterations": 59, "converged": 1, "fit_seconds": 0.1}
    for place, distance in enumerate([*launch.distances, names.CLUSTERS], 1):
        metrics[f"recognition_seconds/{distance}"] = place * row.get("r", 1) / 100
    if "declined" in row:
        metrics[f"declined/{row['declined']}"] = 1
    if row.get("train_occlusion", "clean") != "clean":
        metrics[names.RECOVERY] = 0.15 if row.get("loss") == "robust" else 0.4
        metrics[names.PSNR] = 30 - 50 * metrics[names.RECOVERY]
    for metric in launch.metrics():
        if metric.side == names.TEST:
            metrics[metric.name] = round(rate(row, metric.condition, metric.distance), 3)
        elif "val" in row:
            metrics[metric.name] = row["val"] - 0.1 * (metric.distance != launch.distances[0])
    return Record(
        id=id,
        run_id=f"run-{id}",
        artifact_uri="",
        stage=row.get("stage", "grid"),
        cell=row.get("cell", [None])[0],
        number=row.get("number"),
        axes={k: v for k, v in row.items() if k not in _NOT_AXES}
        | {"projection": row.get("projection", "orthogonal")},
        data=row["dataset"],
        files={},
        node="",
        metrics={} if "cause" in row else metrics,
        cause=row.get("cause"),
        launch="0",
    )


def paper(rate=wandering, occlusions=None, **axes):
    axes = {"dataset": ["orl", "usps", "cbcl"], "r": [25, 50, 100]} | axes
    rows = grid(s_w=0.5, s_h=LEVELS, **axes)
    rows += grid(algorithm=["nmfsc", "modnmf"], s_w=LEVELS, s_h=None, **axes)
    return study(rows, rate, occlusions=occlusions, report="paper", note="Scored by file number.")


def shown(*studies):
    """Return the first chapter of their report, with its tables and its figures by name."""
    chapter = chapters(studies)[0]
    return chapter, *({item.name: item for item in chapter.items(kind)} for kind in (Table, Figure))


def cells(table, *columns):
    return table.rows[list(columns)].to_numpy().tolist()


def by(**rates):
    """Return a rule that gives each algorithm one rate."""
    return lambda row, *_: rates[row["algorithm"]]


ODD = ["<b>a_b&c%", "$x^$", "=1+1", "../x", "[*]\\input{#}~--", "顔 Ωж é ą 🙂", "long name " * 25]
NOTE = "Scored by <i>file</i> number & 100% $odd$."


@cache
def odd():
    """A study with every section, and an odd name wherever a user can give one."""
    name, algorithm, axis = ODD[3] + ODD[0] + "_long" * 20, ODD[2], ODD[1]
    common = {"dataset": name, "seed": [0, 1], "train_occlusion": "clean"}
    rows = grid(r=4, s_w=[0.2, 0.8], s_h=[None, 0.3, 0.6], **common)
    rows += grid(r=8, s_w=0.2, **common)
    rows += grid(algorithm=algorithm, r=4, **{axis: [1e-6, 1e-4, 0.1]}, **common)
    rows += grid(algorithm="pixels", **common) + grid(algorithm="pca", r=4, **common)
    rows += search("a", [0.3, 0.6, 0.5], ("s_w", "s_h"), dataset=name, r=4, train_occlusion="clean")
    damages = [ODD[4], ODD[5] + "10", ODD[5] + "30"]
    rows += grid(dataset=name, r=4, loss=["squared", "robust"], train_occlusion=damages)
    rows += grid(dataset=name, r=99, train_occlusion="clean", cause="\n".join(ODD))
    occlusions = {"occluded": {}, ODD[4]: {"fill": "white"}, ODD[5]: {"square": [0.1, 0.2, 0.3]}}
    occlusions[ODD[6]] = {"fill": "noise"}
    distances = ("euclidean", "robust", ODD[1], ODD[5])
    return study(
        rows,
        name=ODD[0],
        distances=distances,
        occlusions=occlusions,
        classes=tuple(ODD),
        note=NOTE,
        redrawn=True,
        launched={"config": f"name: {ODD[0]}\n# {ODD[6]}"},
    )
