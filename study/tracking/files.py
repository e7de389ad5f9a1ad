"""Read and write artifacts. Local ones are used in place, where MLflow would copy them."""

import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from study.tracking import isolation
from tasks.system import replacing

with isolation.importing():
    from mlflow.store.artifact.artifact_repo import ArtifactRepository
    from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository
    from mlflow.utils.file_utils import local_file_uri_to_path

Content = TypeVar("Content")
Files = Mapping[str, bytes | Path | Callable[[Path], None]]
"""Each file as its content, as another file of ours that holds it, or as a function to write it."""


def read(repository: ArtifactRepository, name: str, reader: Callable[[Path], Content]) -> Content:
    """Pass an artifact to `reader`, as a local file."""
    if isinstance(repository, LocalArtifactRepository):
        return reader(Path(repository.artifact_dir, name))
    with tempfile.TemporaryDirectory() as folder:
        return reader(Path(repository.download_artifacts(name, folder)))


def local_folder(uri: str) -> Path | None:
    """Return the folder that an artifact address names, if it is a file address."""
    return Path(local_file_uri_to_path(uri)) if uri.startswith("file:") else None


def intact(folder: Path, sizes: Mapping[str, int]) -> bool:
    """Return whether the files in `folder` have these sizes."""
    try:
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except FileNotFoundError:
        return False


def write(repository: ArtifactRepository, files: Files) -> None:
    """Store files as artifacts."""
    if isinstance(repository, LocalArtifactRepository):
        write_into(Path(repository.artifact_dir), files)
    elif files:
        with tempfile.TemporaryDirectory() as folder:
            write_into(Path(folder), files)
            repository.log_artifacts(folder)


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
