"""Hosts of our own: Linux namespaces with no route out."""

import os
import shutil
import signal
import subprocess

import psutil
import pytest

from tests import support

UNSHARE = [
    "unshare",
    "--net",
    "--mount",
    "--uts",
    "--pid",
    "--fork",
    "--kill-child",
    "--mount-proc",
]


def require():
    if missing := [tool for tool in ("unshare", "nsenter", "ip") if not shutil.which(tool)]:
        pytest.skip(f"namespaces need {', '.join(missing)}")
    if refusal := subprocess.run([*UNSHARE, "true"], capture_output=True, text=True).stderr:
        pytest.skip(f"namespaces can't be made here: {refusal.strip()}")


class Host:
    """Has its own network, mounts, name and processes. All that runs on it ends with it."""

    def __init__(self, name):
        script = f"hostname {name} && ip link set lo up && echo up && exec sleep infinity"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._holder = subprocess.Popen([*UNSHARE, "sh", "-c", script], **pipes)
        assert self._holder.stdout.readline() == b"up\n"
        self.pid = psutil.Process(self._holder.pid).children()[0].pid
        self.prefix = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts", "--pid"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def run(self, *command, **variables):
        done = subprocess.run(
            [*self.prefix, *map(str, command)],
            env=support.environment(**variables),
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def kill(self):
        if self._holder.poll() is None:
            os.kill(self.pid, signal.SIGKILL)
            self._holder.communicate()
