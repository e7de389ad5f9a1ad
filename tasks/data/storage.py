"""Write and read the project's own .npz files: arrays and a JSON header, with no pickle."""

import json
import os
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tasks.errors import InputError

Stored = TypeVar("Stored")


def write(
    path: str | Path,
    kind: str,
    version: int,
    header: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray | None],
) -> None:
    """Write the file under exactly this name. It appears whole or not at all."""
    path = Path(path)
    members: dict[str, Any] = {
        "format": f"nmf-study {kind}",
        "format_version": version,
        "header": json.dumps(header).encode("ascii"),
    } | {name: array for name, array in arrays.items() if array is not None}
    draft = path.parent / f".{uuid.uuid4().hex}.part"
    try:
        with draft.open("xb") as file:
            try:
                np.savez(file, **members)
                file.flush()
                os.fsync(file.fileno())
                file.close()
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def read(
    path: str | Path,
    kind: str,
    version: int,
    build: Callable[[dict[str, Any], dict[str, np.ndarray]], Stored],
) -> Stored:
    """Return `build(header, arrays)` for a file of this kind, of format `version` or earlier."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot read the {kind} file {path}: {error.strerror}") from None
    with file:
        try:
            if file.read(2) != b"PK":
                raise InputError(f"{path} is not an nmf-study {kind} file")
            file.seek(0)
            members = np.load(file, allow_pickle=False)
            if str(members.get("format")) != f"nmf-study {kind}":
                raise InputError(f"{path} is not an nmf-study {kind} file")
            if (found := int(members["format_version"])) > version:
                raise InputError(
                    f"{path} has {kind} format {found}, and this release reads up to {version}; "
                    "upgrade nmf-study"
                )
            return build(json.loads(members["header"].item()), dict(members))
        except (InputError, MemoryError):
            raise
        except Exception as error:  # The zip, zlib, NumPy and JSON readers each have their own.
            raise InputError(
                f"the {kind} file {path} is damaged ({type(error).__name__}: {error}); "
                "copy it or write it again"
            ) from None
