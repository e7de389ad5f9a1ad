"""The embedded store: `OUT/mlflow.db`, with the artifacts in `OUT/mlartifacts`."""

import os
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import psutil
from filelock import FileLock

from tasks.errors import InputError

DATABASE, ARTIFACTS = "mlflow.db", "mlartifacts"
# WAL mode needs memory that all of a file's users share, which network file systems lack.
LOCAL_FILE_SYSTEMS = {"apfs", "btrfs", "ext4", "f2fs", "ntfs", "overlay", "tmpfs", "xfs", "zfs"}
ARTIFACT_COLUMNS = {
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "experiments": "artifact_location",
}


def uri(path: Path) -> str:
    """Return the SQLAlchemy address of a database file."""
    return f"sqlite:///{quote(path.resolve().as_posix(), safe='/:')}"


def prepare(out: Path, *, create: bool) -> str:
    """Make the store in `out` ready for this place and file system, and return its address."""
    path = out / DATABASE
    if not (create or path.is_file()):
        raise InputError(f"there is no study in {out}; run `python -m study.launch`, or give --out")
    with FileLock(out / f"{DATABASE}.lock"):
        if not path.exists():
            _create(path)
        _set_journal(path)
        _relocate(path)
    return uri(path)


@contextmanager
def being_created(out: Path) -> Iterator[None]:
    """Have another process create the store meanwhile. If it fails, `prepare` will say why."""
    command = [sys.executable, "-m", __name__, str(out.resolve())]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        except BaseException:
            process.kill()
            raise


def checkpoint(out: Path) -> None:
    """Move the write-ahead log into the database. On a full disk it stays, and is as valid."""
    with suppress(InputError), _connect(out / DATABASE, timeout=1) as connection:
        connection.execute("PRAGMA wal_checkpoint(PASSIVE)")


def supports_wal(path: Path) -> bool:
    mounts = [
        m for m in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(m.mountpoint)
    ]
    innermost = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return innermost is not None and innermost.fstype.lower() in LOCAL_FILE_SYSTEMS


@contextmanager
def _connect(path: Path, timeout: float = 30) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, timeout=timeout)) as connection, connection:
            yield connection
    except sqlite3.Error as error:
        raise InputError(f"cannot use the MLflow store {path}: {error}") from None


def _create(path: Path) -> None:
    """Build the schema in memory and move it into place whole: MLflow can't mend half of one."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    root = (path.parent / ARTIFACTS).resolve()
    root.mkdir(exist_ok=True)
    engine = SqlAlchemyStore("sqlite:///:memory:", root.as_uri()).engine
    draft = path.with_name(f"{DATABASE}.new")
    draft.unlink(missing_ok=True)
    with closing(engine.raw_connection()) as memory, _connect(draft) as file:
        memory.backup(file)
    engine.dispose()
    draft.replace(path)


def _set_journal(path: Path) -> None:
    with path.open("rb") as file:
        in_wal = file.read(20)[18:] == b"\x02\x02"  # As SQLite's file format records it.
    if in_wal != supports_wal(path):
        with _connect(path) as connection:
            if in_wal:  # With an exclusive lock, SQLite reads the log without shared memory.
                connection.execute("PRAGMA locking_mode=EXCLUSIVE")
            connection.execute(f"PRAGMA journal_mode={'DELETE' if in_wal else 'WAL'}")


def _relocate(path: Path) -> None:
    """MLflow stores artifacts by absolute path. Point them at where the folder is now."""
    root = (path.parent / ARTIFACTS).resolve().as_uri()
    with _connect(path) as connection:
        locations = connection.execute("SELECT artifact_location FROM experiments").fetchall()
        for (location,) in locations:
            former = location.rpartition("/")[0]
            if former != root and former.startswith("file:") and former.endswith(f"/{ARTIFACTS}"):
                for table, column in ARTIFACT_COLUMNS.items():
                    connection.execute(
                        f"UPDATE {table} SET {column} = :root || substr({column}, length(:old) + 1)"
                        f" WHERE substr({column}, 1, length(:old)) = :old",
                        {"root": f"{root}/", "old": f"{former}/"},
                    )


if __name__ == "__main__":
    prepare(Path(sys.argv[1]), create=True)
    os._exit(0)  # Unloading MLflow would take half a second.
