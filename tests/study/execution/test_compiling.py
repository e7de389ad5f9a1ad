"""Another launch holds the lock, as one does that is suspended while it compiles."""

import subprocess
import sys

import numba
import pytest
from filelock import FileLock, Timeout

from study.execution import compiling
from study.system import locks
from tasks.warming import Uses
from tests import support


@pytest.fixture
def cold(tmp_path, monkeypatch):
    """A kernel that is in no cache, as all that there is to load."""
    kernel = numba.njit(lambda x: x + 1)
    monkeypatch.setattr(compiling, "warm_up", lambda uses: kernel(1))
    monkeypatch.setattr(compiling, "lock_file", lambda: tmp_path / "lock")
    monkeypatch.setattr(compiling, "WAIT_SECONDS", 0.1)
    monkeypatch.setattr(locks, "QUIET_SECONDS", 0.01)
    return kernel


def test_with_a_warm_cache_the_lock_is_not_even_asked_for():
    uses = Uses(recognisers=("euclidean", "l1", "robust"))
    compiling.load_kernels(uses, print)
    script = (
        "from study.execution import compiling; from tasks.warming import Uses\n"
        f"del compiling.locks; compiling.load_kernels({uses}, print)"
    )
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=support.environment(), capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_with_a_cold_cache_the_wait_is_announced_and_then_it_compiles_for_itself(cold):
    said = []
    with FileLock(compiling.lock_file()):
        compiling.load_kernels(Uses(), said.append)
    assert said == ["Waiting up to 0.1 s for another process, which is compiling kernels."]
    assert cold.signatures


def test_the_first_to_compile_holds_the_lock(cold, monkeypatch):
    def warm_up(uses):
        cold(1)
        with pytest.raises(Timeout):
            FileLock(compiling.lock_file()).acquire(blocking=False)

    monkeypatch.setattr(compiling, "warm_up", warm_up)
    compiling.load_kernels(Uses(), pytest.fail)
    assert cold.signatures


def test_a_lock_that_cannot_be_made_stops_nothing(cold):
    compiling.lock_file().mkdir()
    compiling.load_kernels(Uses(), pytest.fail)
    assert cold.signatures
