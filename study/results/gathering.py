"""Gather a stored study into the table that results.csv and the dashboards show."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from dashboards.results import Condition, DatasetFacts, Results
from dashboards.tables import write_csv
from study.results.evidence import StoredEvidence, toy
from study.tracking.records import LEADING, MEASURED, TRAILING, Manifest, Record
from study.tracking.store import Store
from tasks.occlusions.conditions import Occlusion


def planned(store: Store, manifest: Manifest, records: Mapping[str, Record]) -> list[Record]:
    """Return the records of the last launch's plan, in its order."""
    searched = (id for search in manifest.cells for id in store.search_trials(search))
    return [records[id] for id in (*manifest.grid, *searched) if id in records]


def gather(store: Store, stored: Mapping[str, Record]) -> Results:
    """Return all that the dashboards need."""
    manifest = store.manifest()
    records = planned(store, manifest, stored)
    occlusions = {name: Occlusion.restore(entry, {}) for name, entry in manifest.occlusions.items()}
    conditions = {"clean": Condition("no occlusion")} | {
        name: Condition(o.describe(), o.fill, o.level) for name, o in occlusions.items()
    }
    facts = {}
    for name, key in manifest.datasets.items():
        dataset = store.dataset(key)
        train, test = dataset.split(0)
        facts[name] = DatasetFacts(
            dataset.shape, len(train), len(test), dataset.credit, dataset.note
        )
    further = dict.fromkeys(
        axis for r in records for axis, v in r.axes.items() if v is not None and axis not in LEADING
    )
    rates = [
        f"{kind}/{condition}/{distance}"
        for kind in (("rr", "val") if manifest.cells else ("rr",))
        for condition in conditions
        for distance in manifest.distances
    ]
    table = pd.DataFrame(
        map(_row, records), columns=[*LEADING, *further, *MEASURED, *rates, *TRAILING]
    )
    table = table.astype(dict.fromkeys(("s_w", "s_h", *MEASURED, *rates), float))
    return Results(
        name=store.experiment.name,
        table=table,
        axes=("algorithm", "solver", "r", "s_w", "s_h", *further),
        planned=manifest.planned,
        objective=manifest.objective,
        distances=tuple(manifest.distances),
        conditions=conditions,
        datasets=facts,
        evidence=StoredEvidence(store, manifest, occlusions, records),
        toy=toy() if manifest.report == "paper" else None,
        searched={id: tuple(axes) for id, axes in manifest.cells.items()},
    )


def save_table(results: Results, folder: Path) -> Path:
    """Write results.csv, with whole numbers as such."""
    whole = dict.fromkeys(("r", "seed", "iterations", "converged", "number"), "Int64")
    write_csv(results.table.astype(whole), path := folder / "results.csv")
    return path


def _row(record: Record) -> dict[str, object]:
    facts = {name: getattr(record, name) for name in ("stage", *TRAILING)}
    status = "failed" if record.cause else "finished"
    return {**record.metrics, **record.axes, **facts, "trial": record.id, "status": status}
