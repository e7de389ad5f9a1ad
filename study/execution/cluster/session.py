"""Start a private Ray on this machine, or join a cluster."""

import gc
import logging
import os
import secrets
import site
import socket
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import study
import tasks
from study.execution.worker import ONE_THREAD
from study.system import interrupts
from tasks.errors import InputError

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
}
LONGEST_TEMP_FOLDER = 24  # Ray's sockets lie 80 bytes deeper, and their paths may have 107.
JOIN_SECONDS = 30


@contextmanager
def local(workers: int) -> Iterator[Mapping[str, str]]:
    """Run a Ray that listens on loopback only and contacts nobody.

    Yields the environment that a worker must restore. Ray's processes get a home folder of their
    own: a `ray_bootstrap_config.yaml` there is the only thing that keeps Ray from asking cloud
    metadata addresses where it is.
    """
    short = None if len(os.fsencode(tempfile.gettempdir())) <= LONGEST_TEMP_FOLDER else "/tmp"
    with ExitStack() as stack:
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="ray", dir=short, ignore_cleanup_errors=True)
        )
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.update(
            QUIET,
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
            RAY_AUTH_MODE="token",
            RAY_AUTH_TOKEN=secrets.token_hex(32),
        )
        home = dict.fromkeys(("HOME", "USERPROFILE"), str(Path.home()))
        private = dict.fromkeys(home, folder) | {"PYTHONUSERBASE": site.getuserbase()}
        with _environment(private | ONE_THREAD):
            options = {"num_cpus": workers, "num_gpus": 0, "include_dashboard": False}
            stack.enter_context(_connected("local", _temp_dir=folder, **options))
        yield home


@contextmanager
def joined(address: str) -> Iterator[Mapping[str, str]]:
    """Join a cluster, and send it this project's code."""
    os.environ.update(QUIET)
    _probe(address)
    runtime_env = {
        "py_modules": [package.__path__[0] for package in (study, tasks)],
        "excludes": ["__pycache__"],
        "env_vars": ONE_THREAD,
    }
    with _connected(address, runtime_env=runtime_env):
        yield {}


@contextmanager
def _connected(address: str, **options: Any) -> Iterator[None]:
    import ray

    try:
        with interrupts.deferred(), warnings.catch_warnings(action="ignore"):
            try:
                ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False, **options)
            except SystemExit:  # Ray's own handler of SIGTERM.
                raise KeyboardInterrupt from None
            except Exception as error:  # Ray raises a plain Exception when a busy machine is slow.
                said = str(error).strip().partition("\n")[0]
                raise InputError(f"Ray did not start: {said} Try again, or --workers 0") from None
            finally:
                interrupts.install()
        yield
    finally:
        # If another thread collected an actor's handle meanwhile, Ray would end the process.
        gc.disable()
        ray.shutdown()
        gc.enable()


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)


def _probe(address: str) -> None:
    """Try the cluster from another process, since a bad join can hang, or abort in C++."""
    if address != "auto":
        _knock(address)
    script = "import ray, sys; ray.init(sys.argv[1], log_to_driver=False)"
    patience = {"RAY_NUM_REDIS_GET_RETRIES": "2"}
    try:
        probe = subprocess.run(
            [sys.executable, "-c", script, address],
            env=os.environ | patience,
            capture_output=True,
            timeout=JOIN_SECONDS,
        )
    except subprocess.TimeoutExpired as late:
        raise InputError(_diagnose(address, late.stderr or b"")) from None
    if probe.returncode:
        raise InputError(_diagnose(address, probe.stderr))


def _knock(address: str) -> None:
    remedy = "give HOST:PORT as `ray start --head` printed it, or `auto` on a node of the cluster"
    try:
        parts = urlsplit(f"//{address}")
        if "://" in address or not (parts.hostname and parts.port):
            raise ValueError("it is not HOST:PORT")
        socket.create_connection((parts.hostname, parts.port), timeout=5).close()
    except (OSError, ValueError) as error:
        raise InputError(f"no Ray cluster at {address}: {error}; {remedy}") from None


def _diagnose(address: str, stderr: bytes) -> str:
    said = " ".join(stderr.decode(errors="replace").split())
    if "Version mismatch" in said:
        versions = said.rpartition("Version mismatch:")[2].strip()
        return f"install the same Ray and Python, to the patch level, on every node. {versions}"
    if any(sign in said for sign in ("AuthenticationError", "InvalidAuthToken", "Unauthenticated")):
        return (
            f"the Ray cluster at {address} refused the token, or none was found; set "
            "RAY_AUTH_TOKEN_PATH to a copy of the token file that its head was started with"
        )
    return (
        f"could not join a Ray cluster at {address}; use the head's port (6379 by default), and "
        f"launch on one of the cluster's nodes, after `ray start` there. Ray said: {said[-200:]}"
    )
