"""Choose a Ray and connect to it: the caller's, a cluster, or a private one on this machine."""

import os
import secrets
import site
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from study.execution.cluster.messages import Driver, Event
from study.execution.cluster.relay import Relay, last_line
from study.execution.cluster.shipping import HOME_VARIABLES, ONE_THREAD
from tasks.errors import InputError

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
}
LONGEST_TEMP_FOLDER = 24  # Ray's sockets lie 79 bytes deeper, and their paths may have 103.
JOIN_SECONDS = 30
JOB_SERVER = ("http://", "https://")


@dataclass(frozen=True)
class Place:
    """Which Ray a study uses.

    Attributes
    ----------
    address
        A cluster's address, "local" for a private Ray, or None for the one that the caller started.
    inherited
        Whether the address came from the variable RAY_ADDRESS.
    """

    address: str | None
    inherited: bool = False

    @property
    def private(self) -> bool:
        """Whether the launch starts this Ray on its own machine, for itself alone."""
        return self.address == "local"

    def __str__(self) -> str:
        """The address, without a password, and where it came from."""
        scheme, separator, rest = str(self.address).rpartition("://")
        source = " (from the variable RAY_ADDRESS)" if self.inherited else ""
        return f"{scheme}{separator}{rest.rpartition('@')[2]}{source}"


def choose(address: str | None, announce: Callable[[str], None]) -> Place:
    """Return the address given, else the caller's Ray, else RAY_ADDRESS, else this machine."""
    if address:
        return Place(address)
    if (ray := sys.modules.get("ray")) and ray.is_initialized():
        return Place(None)
    inherited = os.environ.get("RAY_ADDRESS", "").strip()
    if inherited.lower().startswith(JOB_SERVER):
        announce(
            "RAY_ADDRESS names a job server, so the trials run on this machine. "
            "To use its cluster, submit this command with `ray job submit`."
        )
        return Place("local")
    return Place(inherited, inherited=True) if inherited else Place("local")


@contextmanager
def connected(place: Place, cpus: int, report: Callable[[Event], None]) -> Iterator[Driver]:
    """Yield a driver that sends its events to `report`. `cpus` is the size of a private Ray."""
    if place.address is None:
        from study.execution.cluster.driver import RayDriver  # It imports Ray.

        with closing(RayDriver(report)) as driver:
            yield driver
    else:
        with _private(cpus, report) if place.private else _joined(place, report) as relay:
            yield relay


@contextmanager
def private_settings(cpus: int) -> Iterator[tuple[dict[str, Any], dict[str, str]]]:
    """Yield the options and the environment of a Ray that keeps to loopback and contacts nobody.

    Its processes get a home folder of their own: a `ray_bootstrap_config.yaml` there is Ray's only
    switch against asking cloud metadata addresses where it is.
    """
    with tempfile.TemporaryDirectory("", "ray", temp_root(), ignore_cleanup_errors=True) as folder:
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        environment = _without("RAY_ADDRESS", "RAY_JOB_CONFIG_JSON_ENV_VAR") | QUIET | ONE_THREAD
        environment |= dict.fromkeys(HOME_VARIABLES, folder) | {
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        options = {"address": "local", "_temp_dir": folder, "include_dashboard": False}
        yield options | {"num_cpus": cpus}, environment


@contextmanager
def _private(cpus: int, report: Callable[[Event], None]) -> Iterator[Relay]:
    """Start Ray on this machine, and don't wait for it."""
    with (
        private_settings(cpus) as (options, environment),
        closing(Relay(options, environment, report, _explain_start)) as relay,
    ):
        yield relay


@contextmanager
def _joined(place: Place, report: Callable[[Event], None]) -> Iterator[Relay]:
    """Join a cluster, or say why that can't be done."""
    if place.address != "auto":
        _check_reachable(place)
    environment = _without("RAY_ADDRESS") | QUIET | {"RAY_NUM_REDIS_GET_RETRIES": "2"}
    explain = partial(_explain_join, place)
    with closing(Relay({"address": place.address}, environment, report, explain)) as relay:
        if not (relay.settled.wait(JOIN_SECONDS) and relay.connected):
            raise InputError(explain(relay.output()))
        yield relay


def _without(*names: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in names}


def temp_root() -> str:
    """Return the temporary folder or, where it is too deep for Unix sockets, a shorter one."""
    usual = tempfile.gettempdir()
    if sys.platform == "win32":  # Ray uses TCP there.
        return usual
    for folder in (usual, "/tmp", "/var/tmp", os.environ.get("XDG_RUNTIME_DIR", "")):
        if len(os.fsencode(folder)) <= LONGEST_TEMP_FOLDER and os.access(folder, os.W_OK):
            return folder
    raise InputError(
        f"Ray needs a temporary folder whose path has at most {LONGEST_TEMP_FOLDER} bytes; "
        "set TMPDIR to one"
    )


def _check_reachable(place: Place) -> None:
    """Refuse a wrong address at once. Ray itself would try it for minutes."""
    address = str(place.address)
    if address.lower().startswith(JOB_SERVER):
        remedy = "that is a job server, so submit this command with `ray job submit`"
    else:
        remedy = "give HOST:PORT as `ray start --head` printed it"
    try:
        parts = urlsplit(f"//{address}")
        if "://" in address or not (parts.hostname and parts.port):
            raise ValueError("it is not HOST:PORT")
        socket.create_connection((parts.hostname, parts.port), timeout=5).close()
    except (OSError, ValueError) as error:
        raise InputError(f"no Ray cluster at {place}: {error}; {remedy}") from None


def _explain_start(output: str) -> str:
    return f"Ray did not start ({last_line(output)}); use --workers 0 to do without it"


def _explain_join(place: Place, output: str) -> str:
    """Turn what Ray printed, when it could not join a cluster, into a cause and a remedy."""
    said = " ".join(output.split())
    if "Version mismatch" in said:
        versions = said.partition("Version mismatch:")[2].removesuffix(last_line(output)).strip()
        return (
            f"could not join the Ray cluster at {place}; install the same Ray and Python, to the "
            f"patch level, on every node. {versions}"
        )
    if any(sign in said for sign in ("AuthenticationError", "InvalidAuthToken", "Unauthenticated")):
        return (
            f"the Ray cluster at {place} refused the token, or none was found; set "
            "RAY_AUTH_TOKEN_PATH to a copy of the token file that its head was started with"
        )
    return (
        f"could not join a Ray cluster at {place}; use the head's port (6379 by default), and "
        "launch on one of the cluster's nodes, after `ray start` there. "
        f"Ray said: {last_line(output)}"
    )
