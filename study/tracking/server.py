"""Serve MLflow's UI for a database, on this machine only."""

import json
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from study.system import interrupts, packages, processes
from study.tracking import isolation
from study.tracking.addresses import without_secrets
from study.tracking.database import ARTIFACTS
from study.tracking.store import Store
from tasks.errors import InputError

HOST = "127.0.0.1"
START_SECONDS = 180
ANSWER_SECONDS = 3
"""How long another program on a port is given to show that it is our UI."""


def choose_port(store: Store, ports: Sequence[int]) -> tuple[int, bool]:
    """Return the first port that is free or has a UI for this store, and whether it has one."""
    for port in ports:
        try:
            socket.create_server((HOST, port)).close()
        except OSError as error:
            if _shows(port, store):
                return port, True
            cause = os.strerror(error.errno or 0)
        else:
            return port, False
    raise InputError(f"cannot use port {port} ({cause}); choose another with --port")


def _shows(port: int, store: Store) -> bool:
    """Return whether an MLflow server on this port has this very study, and not a copy of it."""
    ours = store.experiment
    path = f"/api/2.0/mlflow/experiments/get?experiment_id={ours.experiment_id}"
    with suppress(OSError, HTTPException, ValueError, KeyError, TypeError):
        theirs = json.loads(_get(port, path, ANSWER_SECONDS))["experiment"]
        same_files = theirs["artifact_location"] == ours.artifact_location
        return same_files and int(theirs["creation_time"]) == ours.creation_time
    return False


@contextmanager
def serve(
    uri: str, out: Path, port: int, *, proxy_artifacts: bool = False
) -> Iterator[subprocess.Popen]:
    """Yield a server on the store at `uri` once it answers, and end it afterwards.

    With `proxy_artifacts`, clients send it the files of new experiments, as to a team's server.
    """
    root = (out / ARTIFACTS).resolve().as_uri()
    command = packages.python("mlflow", "server", "--host", HOST, "--port", str(port))
    command += ["--workers", "1"]
    if proxy_artifacts:
        command += ["--artifacts-destination", root]
    else:
        command += ["--no-serve-artifacts", "--default-artifact-root", root]
    # The user's own settings could have it open, and migrate, another database too.
    environment = {k: v for k, v in os.environ.items() if not re.fullmatch("MLFLOW_.*_URI", k)}
    environment |= isolation.QUIET | {
        "MLFLOW_BACKEND_STORE_URI": uri,  # An argument would show its password to every user.
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_LOGGING_LEVEL": "ERROR",
        "PYTHONSAFEPATH": "1",
    }
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + START_SECONDS
            while process.poll() is None and not _answers(port):
                if time.monotonic() > deadline:
                    raise InputError(f"the MLflow server did not start within {START_SECONDS} s")
                time.sleep(0.1)
            if process.poll() is None:
                yield process
            if process.poll() is not None:
                log.seek(0)
                last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise InputError(f"the MLflow server stopped: {without_secrets(last, uri)}")
        finally:
            with interrupts.deferred():
                processes.end(process)


def _answers(port: int) -> bool:
    """Return whether the server has opened its store."""
    with suppress(OSError):
        _get(port, "/api/2.0/mlflow/experiments/search?max_results=1", START_SECONDS)
        return True
    return False


def _get(port: int, path: str, seconds: float) -> bytes:
    with closing(HTTPConnection(HOST, port, timeout=seconds)) as connection:
        connection.request("GET", path)
        return connection.getresponse().read(2**24)
