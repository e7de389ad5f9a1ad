"""Choose the trial to take home, and rebuild its model from the store."""

from collections.abc import Sequence
from pathlib import Path

from dashboards.settings import CONTROLS
from study.results.evidence import stored_basis, stored_details
from study.tracking.records import Record
from study.tracking.store import Store
from tasks.data import storage
from tasks.errors import InputError, unknown
from tasks.models.model import FORMAT_VERSION, Model


def choose(records: Sequence[Record], dataset: str | None, objective: str | None) -> Record:
    """Return the refit with the best validation rate on `objective`. Test rates play no part.

    As in the report, a control wins only if nothing else was searched.
    """
    finished = [record for record in records if not record.cause]
    if not finished:
        raise InputError("the study has no finished trial; launch it first")
    names = list(dict.fromkeys(record.axes["dataset"] for record in finished))
    if dataset is None and len(names) > 1:
        raise InputError(
            f"the study has several datasets ({', '.join(names)}); pick one with --dataset NAME, "
            "or a run with --run RUN_ID"
        )
    if dataset is not None and dataset not in names:
        raise unknown("dataset", dataset, names)
    candidates = [record for record in finished if dataset in (None, record.axes["dataset"])]
    if refits := [record for record in candidates if record.stage == "best"]:
        methods = [record for record in refits if record.axes["algorithm"] not in CONTROLS]
        return max(methods or refits, key=lambda record: record.metrics[f"val/{objective}"])
    if len(candidates) == 1 and candidates[0].stage == "grid":
        return candidates[0]
    raise InputError(
        "no search has finished, so there is no validation rate to choose by; pick a run with "
        "--run RUN_ID (see run_id in results.csv), or search a range: 's_w={low: 0.1, high: 0.9}'"
    )


def refuse_to_replace(file: Path) -> None:
    """An .npz that is not a model may be the user's images."""
    try:
        storage.read(file, "model", FORMAT_VERSION, lambda header, arrays: None)
    except InputError:
        raise InputError(f"{file} is there already; remove it, or choose another name") from None


def rebuild(store: Store, record: Record, distance: str) -> Model:
    """Return the recogniser whose rates the trial logged for `distance`."""
    details = stored_details(store, record)
    rates = {name: rate for name, rate in record.metrics.items() if name.endswith(f"/{distance}")}
    return Model.from_training(
        store.dataset(record.data),
        details.train,
        stored_basis(store, record),
        distance=distance,
        projection=record.axes["projection"],
        H=details.H,
        parameters=record.axes,
        about={"study": store.experiment.name, "run_id": record.run_id, **rates},
    )
