"""Read and write artifacts. Local ones are used in place, where MLflow would copy them."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository
from mlflow.utils.file_utils import local_file_uri_to_path

Content = TypeVar("Content")
Files = Mapping[str, bytes | Callable[[Path], None]]


def read(repository: ArtifactRepository, name: str, reader: Callable[[Path], Content]) -> Content:
    """Pass an artifact to `reader`, as a local file."""
    if isinstance(repository, LocalArtifactRepository):
        return reader(Path(repository.artifact_dir, name))
    with tempfile.TemporaryDirectory() as folder:
        return reader(Path(repository.download_artifacts(name, folder)))


def intact(uri: str, sizes: Mapping[str, int]) -> bool:
    """Return whether the artifacts at `uri` have these sizes. A server's are taken on trust."""
    if not uri.startswith("file:"):
        return True
    folder = local_file_uri_to_path(uri)
    try:
        return all(Path(folder, name).stat().st_size == size for name, size in sizes.items())
    except FileNotFoundError:
        return False


def write(repository: ArtifactRepository, files: Files) -> None:
    """Store files, given as content or as a function that writes it. None is ever seen in part."""
    if isinstance(repository, LocalArtifactRepository):
        _write_into(Path(repository.artifact_dir), files)
    else:
        with tempfile.TemporaryDirectory() as folder:
            _write_into(Path(folder), files)
            repository.log_artifacts(folder)


def _write_into(folder: Path, files: Files) -> None:
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.part")
        if isinstance(content, bytes):
            draft.write_bytes(content)
        else:
            content(draft)
        draft.replace(path)
