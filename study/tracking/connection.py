"""Reach an MLflow store, and say in one line what is wrong with it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from study.tracking import database, isolation, migrations, uris
from study.tracking.faults import STORE_FAULTS, Patience, TransferError, reason
from tasks.errors import InputError

with isolation.importing():
    from mlflow import MlflowClient


@dataclass(frozen=True)
class Connection:
    """An open store.

    Attributes:
        embedded: Whether it is the one inside `out`.
        patiently: Makes a call that is safe to repeat, and waits if the store is away.
    """

    client: MlflowClient
    uri: str
    out: Path
    embedded: bool
    patiently: Patience
    announce: database.Announce

    @property
    def served(self) -> bool:
        """Whether a server stands between this process and the database."""
        return uris.is_server(self.uri)

    @property
    def where(self) -> str:
        """The store's name in a message."""
        return str(self.out / database.DATABASE) if self.embedded else uris.describe_uri(self.uri)


@contextmanager
def connect(
    out: Path,
    uri: str | None,
    *,
    create: bool = False,
    announce: database.Announce = database.to_stderr,
) -> Iterator[Connection]:
    """Open the store at `uri`, or else the one in `out`. Its faults become InputError."""
    if uri:
        uris.check(uri)
    with isolation.applied(), explained(out, uri), ExitStack() as closing:
        address = uri or database.prepare(out, create=create, announce=announce)
        if uri and not uris.is_server(uri):
            migrations.require_current(uri, create=create)
        client = MlflowClient(address)
        if address.startswith("sqlite"):
            # MLflow keeps an engine for good, and with it a file that may since be deleted.
            closing.callback(client._tracking_client.store.engine.dispose)
        if not uri:
            closing.callback(database.checkpoint, out)
        yield Connection(client, address, out, not uri, Patience(address, announce), announce)


@contextmanager
def explained(out: Path, uri: str | None) -> Iterator[None]:
    """Turn a fault of the store into one line that names it."""
    try:
        yield
    except STORE_FAULTS as error:
        where = uris.describe_uri(uri) if uri else out / database.DATABASE
        cause = reason(error, uri or "")
        if isinstance(error, TransferError):
            cause += f" (its files are at {error})"
        raise InputError(f"cannot use the MLflow store {where}: {cause}") from None
