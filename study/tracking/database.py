"""The embedded store: `OUT/mlflow.db`, with the artifacts in `OUT/mlartifacts`.

A database of that name may be the user's own. Only one that we created is tuned or migrated.
"""

import sqlite3
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

from study.system import locks
from study.tracking import isolation, migrations
from study.tracking.uris import of_file as uri
from tasks.errors import InputError
from tasks.system import replacing

DATABASE, ARTIFACTS = "mlflow.db", "mlartifacts"
FORMAT_TAG = "study.format"
"""Marks an experiment as ours, as `APPLICATION_ID` in its header does a database."""
APPLICATION_ID = int.from_bytes(b"NMFs")
# WAL mode needs memory that all of a file's users share, which network file systems lack.
LOCAL_FILE_SYSTEMS = {"apfs", "btrfs", "ext4", "f2fs", "ntfs", "overlay", "tmpfs", "xfs", "zfs"}
ARTIFACT_COLUMNS = {
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "experiments": "artifact_location",
}

Announce = Callable[[str], None]

_building = threading.Lock()


def to_stderr(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def prepare(out: Path, *, create: bool, announce: Announce = to_stderr) -> str:
    """Make the store in `out` ready for this MLflow, place and file system. Return its address."""
    path = out / DATABASE
    if not path.exists():
        if not create:
            raise InputError(
                f"there is no study in {out}; run `python -m study.launch`, or give --out"
            )
        _create(path, announce)
    if not supports_wal(path) and _in_wal(path):
        _leave_wal(path)
    with opened(path) as connection:
        studies, ours = _studies(connection), _is_ours(connection)
    if ours:
        _upgrade(path, announce)
        _mark(path)
    elif studies:
        migrations.require_current(uri(path), create=False)
    elif create:
        raise InputError(
            f"{path} is not nmf-study's; give another --out, or to add the study to that "
            f"database, --tracking-uri {uri(path)}"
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


def supports_wal(path: Path) -> bool:
    mounts = [
        m for m in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(m.mountpoint)
    ]
    innermost = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return innermost is not None and innermost.fstype.lower() in LOCAL_FILE_SYSTEMS


@contextmanager
def opened(path: Path, timeout: float = 10) -> Iterator[sqlite3.Connection]:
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
    """A store of format 1 has no mark, but it has our artifact root and began with a study."""
    if _pragma(connection, "application_id") == APPLICATION_ID:
        return True
    return 1 in _studies(connection) and _root(_default_location(connection)) is not None


def _default_location(connection: sqlite3.Connection) -> str:
    query = "SELECT artifact_location FROM experiments WHERE experiment_id = 0"
    return next((location for (location,) in connection.execute(query)), "")


def _root(location: str) -> str | None:
    """Return the folder of artifacts that an experiment's own lies in, if it is like ours."""
    root = location.rpartition("/")[0]
    return root if root.startswith("file:") and root.endswith(f"/{ARTIFACTS}") else None


def _pragma(connection: sqlite3.Connection, name: str) -> object:
    return connection.execute(f"PRAGMA {name}").fetchone()[0]


def _create(path: Path, announce: Announce) -> None:
    """Build the schema in memory and move it into place whole: MLflow can't mend half of one."""
    with isolation.importing():
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    root = (path.parent / ARTIFACTS).resolve()
    root.mkdir(parents=True, exist_ok=True)
    # MLflow shares one engine among all users of an address, so ours is not the usual one.
    with _building, isolation.applied():
        engine = SqlAlchemyStore("sqlite:///:memory:?timeout=31", root.as_uri()).engine
        try:
            with locks.holding(_lock(path), f"creating {path}", announce):
                if not path.exists():
                    with replacing(path, durable=True) as draft:
                        with closing(engine.raw_connection()) as memory, opened(draft) as file:
                            memory.backup(file)
                        _mark(draft)
        finally:
            engine.dispose()


def _lock(path: Path) -> Path:
    return path.with_name(f"{DATABASE}.lock")


def _upgrade(path: Path, announce: Announce) -> None:
    def outdated() -> str | None:
        with opened(path) as connection:
            (revision,) = connection.execute("SELECT * FROM alembic_version").fetchone()
        return revision if migrations.is_older(revision, path) else None

    if not outdated():
        return
    with locks.holding(_lock(path), f"upgrading {path}", announce, seconds=600):
        if revision := outdated():
            backup = path.with_name(f"{DATABASE}.{revision}.backup")
            with opened(path) as connection:
                connection.execute("PRAGMA locking_mode=EXCLUSIVE")
                connection.executescript("BEGIN EXCLUSIVE; COMMIT")
                announce(f"Upgrading {path} for this MLflow. The old one is kept as {backup}")
                migrations.upgrade(connection, backup)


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
    """MLflow stores artifacts by absolute path. Point our studies' at where the folder is now."""
    folder = (path.parent / ARTIFACTS).resolve()
    root = folder.as_uri()
    with opened(path) as connection:
        default = _default_location(connection) if ours else ""
        for experiment, location in {0: default, **studies}.items():
            former = _root(location)
            # A study that was launched by this database's address keeps its files elsewhere.
            moved = former == _root(default) or (folder / location.rpartition("/")[2]).is_dir()
            if former not in (None, root) and moved:
                for table, column in ARTIFACT_COLUMNS.items():
                    connection.execute(
                        f"UPDATE {table} SET {column} = :root || substr({column}, length(:old) + 1)"
                        f" WHERE experiment_id = :id AND substr({column}, 1, length(:old)) = :old",
                        {"root": f"{root}/", "old": f"{former}/", "id": experiment},
                    )
