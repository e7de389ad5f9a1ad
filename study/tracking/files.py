"""Read and write artifacts. Local ones are used in place, where MLflow would copy them."""

import re
import shutil
import tempfile
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from study.tracking import isolation
from study.tracking.connection import Connection
from study.tracking.faults import TransferError, needing_driver
from study.tracking.uris import without_password
from tasks.errors import InputError
from tasks.system import replacing

with isolation.importing():
    from mlflow.store.artifact.artifact_repo import ArtifactRepository
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
    from mlflow.utils.file_utils import local_file_uri_to_path

Content = TypeVar("Content")
Files = Mapping[str, bytes | Path | Callable[[Path], None]]
"""Each file as its content, as another file of ours that holds it, or as a function to write it."""


class Artifacts:
    """The files at one artifact address. `folder` is where they are, if that is a local path."""

    def __init__(self, connection: Connection, uri: str) -> None:
        self._connection, self._uri = connection, uri
        self.folder = local_folder(uri)

    def holds(self, name: str) -> bool:
        """Return whether there is a file of this name, and it is not empty."""
        if self.folder:
            return (path := self.folder / name).is_file() and path.stat().st_size > 0
        listing = self._remote(lambda store: store.list_artifacts(name.rpartition("/")[0] or None))
        return any(entry.path == name and entry.file_size != 0 for entry in listing)

    def read(self, name: str, reader: Callable[[Path], Content]) -> Content:
        """Pass an artifact to `reader`, as a local file."""
        if self.folder:
            return reader(self.folder / name)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, name.rpartition("/")[2])
            # `download_artifacts` would report every failure alike, as a fault of the server.
            self._remote(lambda store: store._download_file(name, str(path)))
            return reader(path)

    def write(self, files: Files) -> None:
        if self.folder:
            try:
                write_into(self.folder, files)
            except PermissionError:
                if self._connection.embedded:
                    raise
                raise InputError(f"cannot write to {self.folder}; {self.plain_path}") from None
        elif files:
            with tempfile.TemporaryDirectory() as folder:
                write_into(Path(folder), files)
                self._remote(lambda store: store.log_artifacts(folder))

    @property
    def plain_path(self) -> str:
        """What to say when `folder` is not on this machine."""
        served = self._connection.served
        remedy = ", or start the server with --artifacts-destination" if served else ""
        return (
            f"{self._connection.where} keeps this study's files at a plain path, on the disk of "
            f"whichever machine writes them. Mount {self.folder} here{remedy}"
        )

    @cached_property
    def _repository(self) -> ArtifactRepository:
        return get_artifact_repository(self._uri, tracking_uri=self._connection.uri)

    def _remote(self, call: Callable[[ArtifactRepository], Content]) -> Content:
        def attempt() -> Content:
            with needing_driver(f"the artifact store {without_password(self._uri)}"):
                try:
                    return call(self._repository)
                except ModuleNotFoundError:
                    raise
                except Exception as error:  # Each cloud's client has errors of its own.
                    raise TransferError(without_password(self._uri)) from error

        return self._connection.patiently(attempt)


def local_folder(uri: str) -> Path | None:
    """Return the folder that an artifact address names, if it is a path or a file address."""
    if uri.startswith("file:"):
        return Path(local_file_uri_to_path(uri))
    return None if re.match(r"[\w+.-]{2,}:", uri) else Path(uri)


def intact(folder: Path, sizes: Mapping[str, int]) -> bool:
    """Return whether the files in `folder` have these sizes."""
    try:
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except (FileNotFoundError, PermissionError):
        return False


def write_into(folder: Path, files: Files) -> None:
    """Write files. None is ever seen in part, and a copy takes no room if it can be a link."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            if isinstance(content, bytes):
                draft.write_bytes(content)
            elif isinstance(content, Path):
                _link(content, draft)
            else:
                content(draft)


def _link(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:  # Another file system, or one without links.
        shutil.copyfile(source, target)
