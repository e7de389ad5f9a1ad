"""MLflow's databases, above all the embedded one: `OUT/mlflow.db`, beside `OUT/mlartifacts`.

A database of that name may be the user's own, and only one that we created is tuned or upgraded.
MLflow may upgrade an older database merely by opening it. So this file reads the schema's version
and our marks with SQL, before MLflow sees the database.
"""

import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
import sqlalchemy
from alembic.script import ScriptDirectory
from sqlalchemy.dialects import plugins

from study.system import packages, processes
from study.tracking import addresses, isolation
from study.tracking.addresses import of_file as uri
from tasks.errors import InputError
from tasks.system import replacing

with isolation.importing():
    import mlflow
    from mlflow.store import db_migrations

DATABASE, ARTIFACTS = "mlflow.db", "mlartifacts"
FORMAT_TAG = "study.format"
"""The tag that marks an experiment as ours."""
APPLICATION_ID = int.from_bytes(b"NMFs")
"""The number in a SQLite file's header that marks the database as ours."""
# WAL mode needs memory that all of a file's users share, which network file systems lack.
LOCAL_FILE_SYSTEMS = {"apfs", "btrfs", "ext4", "f2fs", "ntfs", "overlay", "tmpfs", "xfs", "zfs"}
ARTIFACT_COLUMNS = {
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "experiments": "artifact_location",
}
_PACKAGES = {
    "MySQLdb": "mysqlclient",
    "azure": "azure-storage-blob azure-identity",
    "botocore": "boto3",
    "google": "google-cloud-storage",
    "psycopg": "'psycopg[binary]'",
    "psycopg2": "psycopg2-binary",
}

Announce = Callable[[str], None]

_building = threading.Lock()
_engines: dict[str | None, sqlalchemy.Engine] = {}


class NoStore(InputError):
    """A database is missing or empty, so that a launch would create the store."""


def to_stderr(message: str) -> None:
    """Announce a message, where the caller has given no other way."""
    print(message, file=sys.stderr, flush=True)


def prepare(out: Path, *, create: bool, announce: Announce = to_stderr) -> str:
    """Make the store in `out` ready for this MLflow, place and file system. Return its address."""
    path = out / DATABASE
    if not path.exists():
        if not create:
            raise InputError(f"there is no study in {out}; give the --out of its launch")
        _create(path, announce)
    if not supports_wal(path) and _in_wal(path):
        _leave_wal(path)
    with opened(path) as connection:
        studies, ours = _studies(connection), _is_ours(connection)
    if ours:
        _upgrade(path, announce)
        _mark(path)
    elif studies:
        require_current(uri(path), create=False)
    elif create:
        raise InputError(
            f"{path} is not nmf-study's; to add the study to it, give --tracking-uri {uri(path)}"
        )
    else:
        raise InputError(f"{path} is not nmf-study's, and holds no study; give another --out")
    _relocate(path, studies, ours=ours)
    return uri(path)


def checkpoint(out: Path) -> None:
    """Move the write-ahead log into the database. On a full disk it stays, and is as valid."""
    with suppress(InputError), opened(out / DATABASE, timeout=1) as connection:
        if _is_ours(connection):
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)")


@contextmanager
def own_engine(address: str) -> Iterator[str]:
    """Yield an address of a SQLite database under which we can close MLflow's connections.

    MLflow never closes them, and would keep using a file that has since been deleted. The address
    names a SQLAlchemy plugin of ours, which learns of the engine that MLflow creates.
    """
    try:
        yield f"{address}{'&' if '?' in address else '?'}plugin=nmf_study"
    finally:
        if engine := _engines.get(sqlalchemy.make_url(address).database):
            engine.dispose()


class _OwnEngine(sqlalchemy.CreateEnginePlugin):
    """Notes the engine that MLflow creates for `own_engine`, and speeds up its commits."""

    def update_url(self, url: sqlalchemy.URL) -> sqlalchemy.URL:
        return url

    def engine_created(self, engine: sqlalchemy.Engine) -> None:
        _engines[engine.url.database] = engine

        @sqlalchemy.event.listens_for(engine, "connect")
        def tune(connection: sqlite3.Connection, _: object) -> None:
            if _pragma(connection, "journal_mode") == "wal":
                # In WAL mode this is safe from power cuts too, and no commit waits for the disk.
                connection.execute("PRAGMA synchronous=NORMAL")


plugins.register("nmf_study", __name__, _OwnEngine.__name__)


@contextmanager
def needing_driver(purpose: str) -> Iterator[None]:
    """Turn a missing package into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        raise InputError(
            f"{purpose} needs a driver that is not installed; "
            f"run `pip install {_PACKAGES.get(module, module)}`"
        ) from None


def supports_wal(path: Path) -> bool:
    """Return whether SQLite's write-ahead log (WAL) works on a file's file system."""
    mounts = [
        m for m in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(m.mountpoint)
    ]
    innermost = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return innermost is not None and innermost.fstype.lower() in LOCAL_FILE_SYSTEMS


@contextmanager
def opened(path: Path, timeout: float = 10) -> Iterator[sqlite3.Connection]:
    """Open a SQLite file for one transaction. An error of SQLite becomes an InputError."""
    try:
        with closing(sqlite3.connect(path, timeout=timeout)) as connection, connection:
            yield connection
    except sqlite3.Error as error:
        advice = "; another process is using it" if "locked" in str(error) else ""
        raise InputError(f"cannot use the MLflow store {path}: {error}{advice}") from None


def _studies(connection: sqlite3.Connection) -> dict[int, str]:
    """Return where each of our experiments keeps its artifacts, by its number."""
    if not connection.execute("PRAGMA table_info(experiment_tags)").fetchall():
        return {}
    query = """SELECT experiment_id, artifact_location
        FROM experiments JOIN experiment_tags USING (experiment_id) WHERE key = ?"""
    return dict(connection.execute(query, [FORMAT_TAG]))


def _is_ours(connection: sqlite3.Connection) -> bool:
    """Return whether we created this database.

    One of format 1 has no mark. It is known by our folder of artifacts, and by having a study as
    its first experiment.
    """
    if _pragma(connection, "application_id") == APPLICATION_ID:
        return True
    return 1 in _studies(connection) and _root(_default_location(connection)) is not None


def _default_location(connection: sqlite3.Connection) -> str:
    """Return where the experiment "Default", which MLflow creates, keeps its artifacts."""
    query = "SELECT artifact_location FROM experiments WHERE experiment_id = 0"
    return next((location for (location,) in connection.execute(query)), "")


def _root(location: str) -> str | None:
    """Return the folder of artifacts that an experiment's own lies in, if it is like ours."""
    root = location.rpartition("/")[0]
    return root if root.startswith("file:") and root.endswith(f"/{ARTIFACTS}") else None


def _pragma(connection: sqlite3.Connection, name: str) -> object:
    return connection.execute(f"PRAGMA {name}").fetchone()[0]


def _create(path: Path, announce: Announce) -> None:
    """Create the database in memory, and then save it whole. MLflow can't open a partial one."""
    with isolation.importing():
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    root = (path.parent / ARTIFACTS).resolve()
    root.mkdir(parents=True, exist_ok=True)
    with _building, isolation.applied(), own_engine("sqlite:///:memory:") as address:
        SqlAlchemyStore(address, root.as_uri())
        with processes.locked(_lock(path), f"creating {path}", announce):
            if not path.exists():
                with replacing(path, durable=True) as draft:
                    memory = _engines[":memory:"].raw_connection()
                    with closing(memory), opened(draft) as file:
                        memory.backup(file)
                    _mark(draft)


def _lock(path: Path) -> Path:
    return path.with_name(f"{DATABASE}.lock")


def _upgrade(path: Path, announce: Announce) -> None:
    """Bring our own database up to the schema of the installed MLflow, if it is older."""

    def outdated() -> str | None:
        with opened(path) as connection:
            (revision,) = connection.execute("SELECT * FROM alembic_version").fetchone()
        return revision if _is_older(revision, path) else None

    if not outdated():
        return
    with processes.locked(_lock(path), f"upgrading {path}", announce, seconds=600):
        if revision := outdated():
            backup = path.with_name(f"{DATABASE}.{revision}.backup")
            with opened(path) as connection:
                connection.execute("PRAGMA locking_mode=EXCLUSIVE")
                connection.executescript("BEGIN EXCLUSIVE; COMMIT")
                announce(f"Upgrading {path} for this MLflow. The old one is kept as {backup}")
                _migrate(connection, backup)


def _mark(path: Path) -> None:
    """Mark the store as ours, and put it in WAL mode where that works."""
    with opened(path) as connection:
        if _pragma(connection, "application_id") != APPLICATION_ID:
            connection.execute(f"PRAGMA application_id={APPLICATION_ID}")
        if _pragma(connection, "journal_mode") != "wal" and supports_wal(path):
            connection.execute("PRAGMA journal_mode=WAL")


def _leave_wal(path: Path) -> None:
    """Take our store out of WAL mode, where it has come to a file system that lacks it."""
    with opened(path) as connection:
        # With an exclusive lock, SQLite reads the log without shared memory.
        connection.execute("PRAGMA locking_mode=EXCLUSIVE")
        if _is_ours(connection):
            connection.execute("PRAGMA journal_mode=DELETE")


def _in_wal(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(20)[18:] == b"\x02\x02"  # As SQLite's file format records it.


def _relocate(path: Path, studies: dict[int, str], *, ours: bool) -> None:
    """If the output folder has moved, point our studies' artifacts at where it is now."""
    folder = (path.parent / ARTIFACTS).resolve()
    with opened(path) as connection:
        default = _default_location(connection) if ours else ""
        for experiment, location in {0: default, **studies}.items():
            former = _root(location)
            if former in (None, folder.as_uri()):
                continue
            # A study that was launched by this database's address may keep its files elsewhere.
            came_along = (folder / location.rpartition("/")[2]).is_dir()
            if former == _root(default) or came_along:
                _replace_root(connection, experiment, f"{former}/", f"{folder.as_uri()}/")


def _replace_root(connection: sqlite3.Connection, experiment: int, old: str, new: str) -> None:
    """Change the beginning of the paths at which an experiment keeps its artifacts.

    This is the only place that writes to MLflow's tables. MLflow stores absolute paths and has no
    call to change them, so its UI and `load_model` would find no file in a moved folder. It touches
    only paths that we chose, in a schema that `prepare` has checked, and in one transaction. If a
    later MLflow renames a column, the transaction fails and changes nothing.
    """
    for table, column in ARTIFACT_COLUMNS.items():
        connection.execute(
            f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1)"
            f" WHERE experiment_id = :id AND substr({column}, 1, length(:old)) = :old",
            {"new": new, "old": old, "id": experiment},
        )


@cache
def revisions() -> list[str]:
    """Return the schemas that the installed MLflow knows, its own first."""
    scripts = ScriptDirectory(db_migrations.__path__[0])
    return [script.revision for script in scripts.walk_revisions()]


def require_current(address: str, *, create: bool) -> None:
    """Raise InputError unless MLflow can open this database as it is, or may `create` it."""
    where = addresses.describe(address)
    try:
        url = sqlalchemy.make_url(address)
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
    elif _is_older(revision, where):
        raise InputError(
            f"{where} was made by an MLflow older than {mlflow.__version__}, and is left as it "
            f"is. Back it up and run `mlflow db upgrade {addresses.without_password(address)}`, "
            "after which the older MLflow can't open it"
        )


def _is_older(revision: str, where: object) -> bool:
    """Return whether a schema needs migrating. One from the future is an InputError."""
    if revision not in revisions():
        raise InputError(
            f"{where} was made by an MLflow newer than {mlflow.__version__}; "
            "run `pip install --upgrade mlflow`"
        )
    return revision != revisions()[0]


def _migrate(database: sqlite3.Connection, backup: Path) -> None:
    """Keep a backup, migrate a copy, and only then put that in the database's place, whole."""
    with replacing(backup, durable=True) as draft, closing(sqlite3.connect(draft)) as file:
        database.backup(file)
        file.execute("PRAGMA journal_mode=DELETE")
    with tempfile.TemporaryDirectory(dir=backup.parent, prefix=".upgrading-") as folder:
        copy = shutil.copy(backup, folder)
        command = packages.python("mlflow", "db", "upgrade", uri(Path(copy)))
        with isolation.applied():
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            lines = done.stderr.strip().splitlines() or ["it was killed"]
            cause = next((line for line in reversed(lines) if "Error" in line), lines[-1])
            raise InputError(f"MLflow could not upgrade the store, which is unchanged: {cause}")
        with closing(sqlite3.connect(copy)) as file:
            file.backup(database)
