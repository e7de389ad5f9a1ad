"""MLflow's database schema. Merely opening an older one can migrate it, so we look first."""

import sqlite3
import subprocess
from contextlib import closing
from functools import cache
from pathlib import Path

import sqlalchemy
from alembic.script import ScriptDirectory

from study.system import packages
from study.tracking import isolation, uris
from study.tracking.faults import needing_driver
from tasks.errors import InputError
from tasks.system import replacing

with isolation.importing():
    import mlflow
    from mlflow.store import db_migrations


class NoStore(InputError):
    """A database is missing or empty, so that a launch would create the store."""


@cache
def revisions() -> list[str]:
    """Return the schemas that the installed MLflow knows, its own first."""
    scripts = ScriptDirectory(db_migrations.__path__[0])
    return [script.revision for script in scripts.walk_revisions()]


def require_current(uri: str, *, create: bool) -> None:
    """Raise InputError unless MLflow can open this database as it is, or it is ours to fill."""
    where = uris.describe_uri(uri)
    try:
        url = sqlalchemy.make_url(uri)
    except ValueError:
        raise InputError(f"{where} is not a database's address: its port is no number") from None
    if "@" in (url.host or ""):  # The driver would look up the password's end as a host.
        raise InputError(f"{where} has an @ in its password; write it as %40")
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
        tables, revision = [], None  # Looking would create the file.
    else:
        with needing_driver(f"the MLflow store {where}"):
            engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        with engine.connect() as connection:
            tables, revision = sqlalchemy.inspect(connection).get_table_names(), None
            if {"alembic_version", "experiments", "runs"} <= set(tables):
                revision = connection.scalar(sqlalchemy.text("SELECT * FROM alembic_version"))
    if not tables:
        if not create:
            raise NoStore(f"there is no MLflow store at {where}")
    elif revision is None:
        raise InputError(f"{where} is not an MLflow database; give one that is, or an empty one")
    elif is_older(revision, where):
        raise InputError(
            f"{where} was made by an MLflow older than {mlflow.__version__}, and is left as it "
            f"is. Back it up and run `mlflow db upgrade {uris.without_password(uri)}`, after "
            "which the older MLflow can't open it; or give the address of a server for it"
        )


def is_older(revision: str, where: object) -> bool:
    """Return whether a schema needs migrating. One from the future is an InputError."""
    if revision not in revisions():
        raise InputError(
            f"{where} was made by an MLflow newer than {mlflow.__version__}; "
            "run `pip install --upgrade mlflow`"
        )
    return revision != revisions()[0]


def upgrade(database: sqlite3.Connection, backup: Path) -> None:
    """Keep a backup, migrate a copy, and only then put that in the database's place, whole."""
    with replacing(backup, durable=True) as draft, closing(sqlite3.connect(draft)) as file:
        database.backup(file)
        file.execute("PRAGMA journal_mode=DELETE")
    copy = backup.with_name(f".{backup.name}.upgrading")
    try:
        with closing(sqlite3.connect(copy)) as file, closing(sqlite3.connect(backup)) as original:
            original.backup(file)
        command = packages.python("mlflow", "db", "upgrade", uris.of_file(copy))
        with isolation.applied():
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            lines = done.stderr.strip().splitlines() or ["it was killed"]
            cause = next((line for line in reversed(lines) if "Error" in line), lines[-1])
            raise InputError(f"MLflow could not upgrade the store, which is unchanged: {cause}")
        with closing(sqlite3.connect(copy)) as file:
            file.backup(database)
    finally:
        copy.unlink(missing_ok=True)
