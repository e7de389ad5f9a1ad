"""Where a study is stored: tracking addresses, their secrets, and an output folder's bookmark."""

import json
import os
import platform
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import quote, unquote, unquote_plus

from tasks.errors import InputError
from tasks.system import replacing
from tasks.trial.identity import digest

BOOKMARK = ".launch.json"
VARIABLE = "MLFLOW_TRACKING_URI"
MASK = "***"
_ADDRESS = re.compile(r"(?!file:)[\w+.-]+://|arn:|databricks$")
_DATABASE = re.compile(r"(sqlite|postgresql|mysql|mssql)(\+\w+)?:")
_SCHEME = re.compile(r"(?:[\w+.-]+:/+)?")
# A secret in an address's query. An ODBC string may hold a password, so all of it counts as one.
_NAMED_SECRET = re.compile(
    r"(?:pass\w*|pwd|secret\w*|token|key|sig\w*|credentials?|odbc_connect)(?:=|%3D)([^&]+)",
    re.IGNORECASE,
)
_LOGIN = re.compile(r"(?<=://)\S+@")
_SECRET = re.compile(r"(?i)\b((?:password|pwd|secret|token)=)[^\s&;'\"]+")
_FOLDERS = re.compile(
    r"""
    (?<![\w.…*/\\])                 # not within a relative path
    (\w+:/{3,} | [A-Za-z]:[/\\]+ | ~?/ | \\\\+) (?![\s/])  # the root
    ([^'"\n/\\]+ [/\\]+)+           # the folders, whose names may have spaces
    """,
    re.VERBOSE,
)


def check(uri: str) -> None:
    """Raise InputError unless `uri` has the form of a server's or a database's address."""
    if not _ADDRESS.match(uri):
        raise InputError(
            f"{describe(uri)} is not a tracking address; give a server as http://HOST:PORT, "
            "or a database as sqlite:///PATH"
        )


def is_server(uri: str) -> bool:
    """Return whether an address is not a database's. One of MLflow's plugins may serve it."""
    return not _DATABASE.match(uri)


def of_file(path: Path) -> str:
    """Return the address of a SQLite file."""
    return f"sqlite:///{quote(path.resolve().as_posix(), safe='/:')}"


def file_at(uri: str) -> Path | None:
    """Return the SQLite file that an address names, if it names one."""
    file = re.fullmatch(r"sqlite:///([^?]+)", uri)
    return Path(unquote(file[1])) if file else None


def remembered(uri: str) -> str:
    """Return an address as it may be stored: without secrets, and the same from any folder."""
    return of_file(file) if (file := file_at(uri)) else without_password(uri)


def describe(uri: str) -> str:
    """Name an address in a message, and say so if it came from the environment."""
    origin = f" (from {VARIABLE})" if os.environ.get(VARIABLE) == uri else ""
    return without_password(uri) + origin


def without_password(uri: str) -> str:
    """Return the address with its passwords and tokens masked, even where they aren't escaped."""
    for start, end in reversed(_secrets(uri)):
        uri = uri[:start] + MASK + uri[end:]
    return uri


def without_login(url: str) -> str:
    """Return a server's address as a browser needs it."""
    return re.sub(r"(?<=://).*@", "", without_password(url)).partition("?")[0]


def without_secrets(text: str, uri: str) -> str:
    """Mask the secrets of `uri` in a library's message, which may quote it decoded or in part."""
    secrets = [uri[start:end] for start, end in _secrets(uri)]
    spellings = {s for raw in secrets for s in (raw, unquote(raw), unquote_plus(raw), quote(raw))}
    pieces = {piece for spelling in spellings for piece in re.split(r"[@/:?#;&\s]", spelling)}
    for secret in sorted((spellings | pieces) - {""}, key=len, reverse=True):
        pattern = rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])"
        text = re.sub(pattern, MASK, text, flags=re.IGNORECASE)  # Host names come in lower case.
    return text


def shareable(message: str) -> str:
    """Cut each absolute path in a message to its last part, and drop logins and passwords."""
    return _FOLDERS.sub("…/", _SECRET.sub(r"\1…", _LOGIN.sub("", message)))


def _secrets(uri: str) -> list[tuple[int, int]]:
    """Return the start and end of each secret in an address. In doubt, text counts as secret."""
    if uri.startswith(("sqlite:", "file:")):
        return []
    spans = [match.span(1) for match in _NAMED_SECRET.finditer(uri)]
    scheme = _SCHEME.match(uri)
    start = scheme.end() if scheme else 0
    login = uri[start:].rpartition("@")[0]
    if login:
        user, colon, _ = login.partition(":")
        if colon:
            spans.append((start + len(user) + 1, start + len(login)))
        elif uri.startswith("http"):  # A lone name before a server's host is a token.
            spans.append((start, start + len(login)))
    merged: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


@dataclass(frozen=True)
class Bookmark:
    """Which launch was the last from an output folder. Others may have used the store since.

    Attributes
    ----------
    store
        The tracking address with any password masked, or None for the store in the folder.
    writer
        The `writer` that made the launch.
    plugins
        A digest of the files of its plugins.
    """

    launch: str
    store: str | None
    writer: str
    plugins: str


def writer(out: Path) -> str:
    """Identify this machine and output folder. One writer never launches a study twice at once."""
    return digest(platform.node(), str(out.resolve()))


def read_bookmark(out: Path, name: str) -> Bookmark | None:
    """Return a study's bookmark, or None if it is missing or damaged."""
    try:
        return Bookmark(**json.loads((out / name / BOOKMARK).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def last_launched(out: Path) -> str | None:
    """Return the name of the study that was launched last from this folder."""
    marks = sorted(out.glob(f"*/{BOOKMARK}"), key=lambda path: path.stat().st_mtime)
    return marks[-1].parent.name if marks else None


def write_bookmark(out: Path, name: str, bookmark: Bookmark) -> None:
    """Replace a study's bookmark."""
    with replacing(out / name / BOOKMARK) as draft:
        draft.write_text(json.dumps(asdict(bookmark)))
