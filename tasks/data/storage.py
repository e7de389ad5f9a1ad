"""Write and read the project's own .npz files: arrays and a JSON header, with no pickle."""

import json
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tasks.errors import InputError
from tasks.system import replacing

Stored = TypeVar("Stored")


def write(
    path: str | Path,
    kind: str,
    version: int,
    header: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray | None],
) -> None:
    """Write the file under exactly this name. It appears whole or not at all.

    The header lists the arrays, because a damaged zip file can lose one without any other sign.
    """
    present = {name: array for name, array in arrays.items() if array is not None}
    members: dict[str, Any] = {
        "format": f"nmf-study {kind}",
        "format_version": version,
        "header": json.dumps({**header, "arrays": list(present)}).encode("ascii"),
        **present,
    }
    with replacing(Path(path), durable=True) as draft, draft.open("xb") as file:
        np.savez(file, **members)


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
    try:
        with file:
            archive = zipfile.ZipFile(file) if file.read(2) == b"PK" else None
            if archive is None or _format_of(archive) != f"nmf-study {kind}":
                raise InputError(f"{path} is not an nmf-study {kind} file")
            if (found := int(_member(archive, "format_version"))) > version:
                raise InputError(
                    f"{path} has {kind} format {found}, and this release reads up to {version}; "
                    "upgrade nmf-study"
                )
            header = json.loads(_member(archive, "header").item())
            arrays = {name: _member(archive, name) for name in header.pop("arrays")}
        return build(header, arrays)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # The zip, zlib, NumPy and JSON readers each have their own.
        raise InputError(
            f"the {kind} file {path} is damaged ({error}); copy it or write it again"
        ) from None


def _format_of(archive: zipfile.ZipFile) -> str:
    return str(_member(archive, "format")) if "format.npy" in archive.namelist() else ""


def _member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # Its checksum is tested only at its end.
            raise ValueError(f"{name} is longer than it says")
    return array
