"""Made-up studies, whose rates follow a rule that the test gives."""

import zlib
from itertools import product

import numpy as np
import pandas as pd

from dashboards.results import Condition, DatasetFacts, Explanation, Results, Toy

LEVELS = (0.1, 0.5, 0.9)
FOUR = ("euclidean", "diffusion", "riemannian", "arc")
IMAGES = 1000


def generator(*key):
    return np.random.default_rng(zlib.crc32(ascii(key).encode()))


def wandering(row, condition, distance):
    level = generator(row["algorithm"], distance).uniform(0.5, 0.9) - 0.2 * (condition != "clean")
    return level + generator(row, condition, distance).uniform(-0.05, 0.05)


class MadeUpEvidence:
    """A trial with the rate p recognises the first p of the test images."""

    def __init__(self, table, conditions):
        self.table, self.conditions = table, conditions

    def curve(self, trial):
        steps = np.arange(1, 60)
        return steps, 0.2 + generator(trial).random() / steps

    def basis(self, trial):
        return generator(trial).random((5, 8, 6)) ** 3

    def hits(self, trial):
        row = self.table.iloc[int(trial[1:])].filter(like="rr/")
        return {name: np.arange(IMAGES) < round(rate * IMAGES) for name, rate in row.items()}

    def samples(self, dataset):
        return {name: generator(name).random((4, 8, 6)) for name in self.conditions}

    def explanations(self, trial):
        image, trust, match = generator(trial).random((3, 8, 6))
        return [Explanation(name, image, trust, match, True) for name in self.conditions]


def grid(**axes):
    axes = {"dataset": "faces", "algorithm": "nmfsc", "seed": 0} | axes
    lists = [
        value if isinstance(value, list | tuple | range) else [value] for value in axes.values()
    ]
    return [dict(zip(axes, values, strict=True)) for values in product(*lists)]


def study(rows, rate=wandering, *, distances=FOUR, conditions=None, notes=None, **fields):
    conditions = conditions or {"clean": Condition("as they are"), "occluded": Condition("hidden")}
    records = []
    for number, row in enumerate(rows):
        record = {"trial": f"t{number}", "status": "finished", "stage": "grid"}
        if row.get("status") != "failed":
            record |= {"error": 0.2, "iterations": 59, "converged": True, "fit_seconds": 0.1}
            for condition, distance in product(conditions, distances):
                record[f"rr/{condition}/{distance}"] = round(rate(row, condition, distance), 3)
        records.append(record | row)
    table = pd.DataFrame(records)
    others = {"dataset", "seed", "status", "stage", "cell", "number", "cause"}
    axes = dict.fromkeys(k for row in rows for k in row if k not in others and "/" not in k)
    datasets = {
        row["dataset"]: DatasetFacts((8, 6), 90, IMAGES, "", (notes or {}).get(row["dataset"], ""))
        for row in rows
    }
    fields = {"name": "made-up", "planned": len(rows), "objective": None} | fields
    evidence = MadeUpEvidence(table, conditions)
    return Results(
        table=table,
        axes=tuple(axes),
        distances=distances,
        conditions=conditions,
        datasets=datasets,
        evidence=evidence,
        **fields,
    )


def paper(rate=wandering, **axes):
    axes = {"dataset": ["orl", "usps", "cbcl"], "r": [25, 50, 100]} | axes
    rows = grid(s_w=0.5, s_h=LEVELS, **axes)
    rows += grid(algorithm=["nmfsc", "modnmf"], s_w=LEVELS, s_h=None, **axes)
    W, H = generator("W").random((3, 2)), generator("H").random((2, 20))
    toy = Toy(W @ H, W, H, np.arange(20) % 2)
    return study(rows, rate, toy=toy, notes={"cbcl": "Scored by file number."})


def search(cell, scores, searched=("s_w",), **axes):
    """Return the rows of one search with these validation rates, and of its winner."""
    rows = [
        grid(**axes)[0]
        | {axis: generator(cell, number, axis).uniform(0.1, 0.9) for axis in searched}
        | {"stage": "search", "cell": cell, "number": number, "val/occluded/euclidean": score}
        for number, score in enumerate(scores)
    ]
    return [*rows, rows[int(np.argmax(scores))] | {"stage": "best"}]
