"""Reach an MLflow store, and say in one line what is wrong with it."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy import Engine, event
from sqlalchemy.exc import SQLAlchemyError

from study.tracking import database
from tasks.errors import InputError

FAULTS = (MlflowException, SQLAlchemyError, OSError, requests.RequestException)


@dataclass(frozen=True)
class Connection:
    """`embedded` says whether this is the store inside `out`."""

    client: MlflowClient
    uri: str
    out: Path
    embedded: bool

    @property
    def served(self) -> bool:
        """Whether a server stands between this process and the database."""
        return self.uri.startswith(("http:", "https:", "databricks"))


@contextmanager
def connect(out: Path, uri: str | None, *, create: bool = False) -> Iterator[Connection]:
    """Open the store at `uri`, or else the one in `out`. Its faults become InputError."""
    if uri and not re.match(r"(?!file:)[\w+]+://|databricks", uri):
        raise InputError(
            f"{uri} is not a tracking address; give a server as http://HOST:PORT, or a database "
            "as sqlite:///PATH"
        )
    try:
        address = uri or database.prepare(out, create=create)
        yield Connection(MlflowClient(address), address, out, embedded=not uri)
    except (MlflowException, SQLAlchemyError, requests.RequestException) as error:
        where = without_password(uri or str(out / database.DATABASE))
        raise InputError(f"cannot use the MLflow store {where}: {reason(error)}") from None
    finally:
        if not uri and (out / database.DATABASE).exists():
            database.checkpoint(out)


def reason(error: BaseException) -> str:
    """Return the first line of the error at the root of this one."""
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return without_password(str(error).strip().partition("\n")[0])[:300]


def without_password(text: str) -> str:
    return re.sub(r"(://[^/:@\s]*):[^@\s]*@", r"\1:***@", text)


@event.listens_for(Engine, "connect")
def _sync_at_checkpoints(connection: Any, _: object) -> None:
    """In WAL mode this is safe from power cuts too, and spares each commit a wait for the disk."""
    if isinstance(connection, sqlite3.Connection):
        (mode,) = connection.execute("PRAGMA journal_mode").fetchone()
        if mode == "wal":
            connection.execute("PRAGMA synchronous=NORMAL")
