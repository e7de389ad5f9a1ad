"""`study.load` and `study.launches`: read a stored study."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import pandas as pd

from study.config.schema import folder_name
from study.results.results import Results
from study.tracking import addresses
from study.tracking.connection import connect
from study.tracking.store import Store, find_study
from tasks.errors import InputError


def load(
    name: str | None = None,
    *,
    out: str | Path = "runs",
    tracking_uri: str | None = None,
    launch: str | None = None,
    trust_plugins: bool = False,
) -> Results:
    """Return the results of a stored study, whether it has finished or not.

    Parameters
    ----------
    name : str, optional
        The study's name. By default, that of the study that was launched last.
    out : str or Path
        The folder that the study was launched into.
    tracking_uri : str, optional
        The MLflow store. By default, the one that the study's last launch from `out` used.
    launch : str, optional
        One of the study's `launches`. By default, the last one from `out`.
    trust_plugins : bool
        Whether the study's stored plugins may run although you did not launch them.

    Returns
    -------
    Results

    Examples
    --------
    >>> import study
    >>> out = results.store.connection.out  # usually "runs", the default
    >>> study.load("mine", out=out)
    <Results of mine, launch ...: 7 of 7 trials, 0 failed>
    """
    with opened(name, Path(out).expanduser(), tracking_uri) as store:
        store.vouched, plan = trust_plugins, store.launch(launch)
        return Results(store, plan, store.records(), store.trusted_plugins(plan))


def launches(
    name: str | None = None, *, out: str | Path = "runs", tracking_uri: str | None = None
) -> pd.DataFrame:
    """List a study's launches, the latest first.

    Each time that a study is run with a changed config, its results are kept as a separate launch.

    Parameters
    ----------
    name, out, tracking_uri
        As for `load`.

    Returns
    -------
    pandas.DataFrame
        A row for each launch. Its column `launch` has the name to give to `load`.

    Examples
    --------
    >>> import study
    >>> out = results.store.connection.out  # usually "runs", the default
    >>> study.launches("mine", out=out)[["trials", "missing", "datasets"]]
       trials  missing datasets
    0       7        0   digits
    """
    rows = []
    with opened(name, Path(out).expanduser(), tracking_uri) as store:
        records = store.records()
        for started in store.launches():
            results = Results(store, store.launch(started.id), records)
            rows.append(
                {
                    "launch": started.id,
                    "started": datetime.fromtimestamp(round(started.time)),
                    "user": started.user,
                    "trials": results.planned,
                    "missing": results.missing,
                    "failed": results.failed,
                    "datasets": ", ".join(results.datasets),
                    "distances": ", ".join(results.distances),
                    "conditions": ", ".join(results.conditions),
                }
            )
    return pd.DataFrame(rows)


@contextmanager
def opened(name: str | None, out: Path, uri: str | None) -> Iterator[Store]:
    """Open a study in the store at `uri`, or else in the one that its last launch used."""
    inherited = os.environ.get(addresses.VARIABLE) or None
    if uri in (None, inherited):
        name = name or addresses.last_launched(out)
        uri = _store_of(addresses.read_bookmark(out, name) if name else None, uri or inherited)
    with connect(out, uri) as connection:
        store = find_study(connection, name)
        folder_name(store.name)  # It may have been renamed in the UI.
        yield store


def _store_of(mark: addresses.Bookmark | None, inherited: str | None) -> str | None:
    """Return the store that a launch noted. The environment's address has the password for it."""
    if mark is None or (inherited and addresses.without_password(inherited) == mark.store):
        return inherited
    if mark.store and addresses.MASK in mark.store:
        raise InputError(
            f"the study is in {mark.store}, whose password is not kept; give it with --tracking-uri"
        )
    return mark.store
