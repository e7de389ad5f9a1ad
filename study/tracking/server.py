"""Run MLflow's own server, small and on loopback."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import IO, NoReturn

import psutil

from study.system import interrupts, packages
from study.tracking import isolation
from study.tracking.database import ARTIFACTS
from study.tracking.uris import without_secrets
from tasks.errors import InputError

HOST = "127.0.0.1"
START_SECONDS = 180


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen
    uri: str
    port: int
    log: IO[bytes]

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def wait_until_ready(self) -> None:
        """Return when the server has opened its store and answers."""
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None:
            if time.monotonic() > deadline:
                raise InputError(f"the MLflow server did not start within {START_SECONDS} s")
            connection = HTTPConnection(HOST, self.port, timeout=60)
            try:
                connection.request("GET", "/api/2.0/mlflow/experiments/search?max_results=1")
                connection.getresponse()
                return
            except OSError:
                time.sleep(0.1)
            finally:
                connection.close()
        self.wait()

    def wait(self) -> NoReturn:
        """Wait for an interrupt. The server has no other reason to end."""
        self.process.wait()
        self.log.seek(0)
        last = self.log.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"the MLflow server stopped: {without_secrets(last, self.uri)}")


@contextmanager
def serve(uri: str, out: Path, port: int, *, proxy_artifacts: bool = False) -> Iterator[Server]:
    """Start a server on the store at `uri`, and end it and its children afterwards.

    With `proxy_artifacts`, clients send it the files of new experiments, as to a team's server.
    """
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        problem = os.strerror(error.errno or 0)
        raise InputError(
            f"cannot use port {port} ({problem}); choose another with --port"
        ) from None
    root = (out / ARTIFACTS).resolve().as_uri()
    command = packages.python("mlflow", "server", "--host", HOST, "--port", str(port))
    command += ["--workers", "1"]
    if proxy_artifacts:
        command += ["--artifacts-destination", root]
    else:
        command += ["--no-serve-artifacts", "--default-artifact-root", root]
    # The user's own settings could have it open, and migrate, another database too.
    environment = {name: value for name, value in os.environ.items() if not _is_address(name)}
    environment |= isolation.QUIET | {
        "MLFLOW_BACKEND_STORE_URI": uri,  # An argument would show its password to every user.
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_LOGGING_LEVEL": "ERROR",
        "PYTHONSAFEPATH": "1",
    }
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        try:
            yield Server(process, uri, port, log)
        finally:
            with interrupts.deferred(), suppress(psutil.NoSuchProcess):
                parent = psutil.Process(process.pid)
                family = [parent, *parent.children(recursive=True)]
                for member in family:
                    with suppress(psutil.NoSuchProcess):
                        member.terminate()
                for member in psutil.wait_procs(family, timeout=3)[1]:
                    member.kill()


def _is_address(variable: str) -> bool:
    return variable.startswith("MLFLOW_") and variable.endswith("_URI")
